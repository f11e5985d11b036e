-- docs/limits.md agrees with the source, and input past a limit is refused before it costs much. Limits that need an
-- engine or a peer are tried in the specs of their subjects, and those on a guest in faults/lying_guest_spec.lua.
local client_hello = require "moonpit.network.client_hello"
local errors = require "moonpit.errors"
local http_head = require "moonpit.network.http_head"
local json = require "moonpit.base.json"
local liar = require "tests.support.lying_guest"
local message = require "moonpit.rpc.message"
local replace = require "moonpit.sandbox.replace"
local support = require "tests.support"

local KIB, MIB = 1 << 10, 1 << 20
local UNITS = { KiB = KIB, MiB = MIB, GiB = 1 << 30 }

--- The value of `NAME = 1 << 2` in C or Lua, or of one name in `local A, B = 1, 2`.
local function constant(file, name)
  local source = support.read_file(file:find("^core/") and file or "lua/moonpit/" .. file)
  for names, values in source:gmatch("\nlocal ([%u_, ]+) = ([^\n]+)") do
    if names:find("%f[%w_]" .. name .. "%f[^%w_]") then
      local scope = { check = require "moonpit.base.check" }
      return load(("local %s = %s\nreturn %s"):format(names, values, name), file, "t", scope)()
    end
  end
  return load("return " .. (source:match("%f[%w_]" .. name .. " = ([%d <]+)") or "nil"))()
end

describe("the page of limits", function()
  it("gives the value of each constant that it names", function()
    local checked = 0
    for row in support.read_file("docs/limits.md"):gmatch("\n(|[^\n]+)") do
      local digits, unit = row:match("^|[^|]+| ([%d,.]+) ?(%a*)")
      for file, name in row:gmatch("`([%w/_.]+):([%u_]+)`") do
        assert.equal(tonumber((digits:gsub(",", ""))) * (UNITS[unit] or 1), constant(file, name), row)
        checked = checked + 1
      end
    end
    assert.is_true(checked > 100)
  end)
end)

local function method(name, options)
  return function(box, input)
    local result, err = box[name](box, input, options)
    return err or result.error
  end
end

local function caught(action, ...)
  return select(2, errors.attempt(action, ...))
end

local function raised(action, ...)
  return select(2, pcall(action, ...))
end

local function read_head(_, input)
  local pieces = { input }
  local from = http_head.buffered {
    read = function()
      return table.remove(pieces)
    end,
  }
  return caught(http_head.read_request, from, math.huge)
end

local function read_message(_, input)
  return message.parse(input).fault.message
end

-- What is tried, the input, words of the refusal, and the MiB that it may allocate in all, garbage included.
local CASES = {
  { "a command", method("execute"), { "x", 17 * MIB }, "16 MiB", 128 },
  { "a glob's length", method("glob"), { "*", MIB }, "over 4096 bytes", 1 },
  { "a glob's alternatives", method("glob"), { "{a,b}", 100 }, "over 1000 alternatives", 16 },
  { "a glob's segments", method("glob"), { "a/", 64 }, "over 63 segments", 1 },
  { "a grep pattern", method("grep"), { "a", MIB }, "over 8192 bytes", 1 },
  { "an expression's counts", method("grep", { regex = true }), { "(a{99}){99}", 1 }, "counts are multiplied", 1 },
  { "a patch's size", method("apply_patch"), { ("x"):rep(KIB), 64 * KIB + 1 }, "64 MiB", 1 },
  { "a patch's lines", method("apply_patch"), { "\n", 8 * MIB }, "million lines", 96 },
  { "a patch's files", method("apply_patch"), { "--- a\n+++ a\n@@ -1 +1 @@\n-a\n+b\n", 10001 }, "10,000 files", 64 },
  { "an HTTP head", read_head, { "GET /a", MIB }, "too long", 16 },
  { "a head's fields", read_head, { "A: b\r\n", 201, "GET / HTTP/1.1\r\n" }, "too many fields", 1 },
  { "a batch", read_message, { ",1", 1000, "[1", "]" }, "1000 messages", 1 },
  { "a message's nesting", read_message, { "[", MIB }, "over 100 deep", 4 },
  {
    "nesting in other JSON",
    function(_, input)
      return select(2, json.decode(input))
    end,
    { '{"a":', MIB },
    "nested",
    1,
  },
  {
    "an edit's occurrences",
    function(_, input)
      return caught(replace, input, "a", "b", true, "file")
    end,
    { "a", 4 * MIB },
    "million matches",
    48,
  },
  {
    "an edit's growth",
    function(_, input)
      return caught(replace, ("a"):rep(300), "a", input, true, "file")
    end,
    { "b", MIB },
    "256 MiB",
    8,
  },
  {
    "a TLS greeting",
    function(_, input)
      return (client_hello.parse(input))
    end,
    { "\0", 100, "\22\3\1\0\104\1\255\255\255" },
    "bad",
    1,
  },
  {
    "a manifest's path",
    function(box, input)
      return raised(box.apply, box, { entries = { [input] = "" } })
    end,
    { "a/", 4096 },
    "too long",
    2,
  },
  {
    "a saved state",
    function(box, input)
      return raised(function()
        assert(require("moonpit").resume(box.context.client, input))
      end)
    end,
    { " ", 16 * MIB + 1 },
    "too large",
    1,
  },
}

describe("input is refused, within a cap on memory, past the limit on", function()
  for _, case in ipairs(CASES) do
    local name, try, recipe, words, cap = table.unpack(case)
    support.it(name, function()
      local box <close> = liar.sandbox {}
      local input = (recipe[3] or "") .. recipe[1]:rep(recipe[2]) .. (recipe[4] or "")
      collectgarbage("stop")
      local before = collectgarbage("count")
      local ok, refusal = pcall(try, box, input)
      local allocated = (collectgarbage("count") - before) / KIB
      collectgarbage("restart")
      assert(ok, refusal)
      assert.matches(words, tostring(refusal), 1, true)
      assert(allocated < cap, ("it allocated %.1f MiB"):format(allocated))
    end)
  end
end)
