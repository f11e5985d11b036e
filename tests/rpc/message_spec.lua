local Lines = require "moonpit.rpc.lines"
local files = require "tests.support.files"
local json = require "moonpit.base.json"
local message = require "moonpit.rpc.message"
local mutations = require "tests.support.mutations"
local text = require "moonpit.base.text"

describe("JSON-RPC's parser", function()
  it("survives changes to its seeds", function()
    mutations.try("json_rpc", 2000)
  end)

  it("refuses an id that it could not send back, and a batch without end", function()
    for _, id in ipairs { "9007199254740993", "1.5", "{}", "true" } do
      local parsed = message.parse('{"jsonrpc":"2.0","method":"a","id":' .. id .. "}")
      assert.same({ "invalid" }, { parsed.kind, parsed.id })
    end
    assert.equal("invalid", message.parse("[" .. ("1,"):rep(1000) .. "1]").kind)
  end)

  it("does not hold a line that is too long", function()
    local lines, piece = Lines.new(1 << 20), ("x"):rep(1 << 17)
    collectgarbage()
    local before = collectgarbage("count")
    for _ = 1, 100 do
      lines:feed(piece:upper(), error)
    end
    collectgarbage()
    assert.is_true(collectgarbage("count") - before < 512)
    assert.is_string((select(2, lines:finish())))
  end)
end)

describe("attachments", function()
  it("go with the next line, and count towards its limit", function()
    local lines, found = Lines.new(20, true), {}
    for byte in ("#3\na\nb#0\none\ntwo\n#30\n" .. ("\n"):rep(30) .. "three\n#x\n#5\nab"):gmatch(".") do
      lines:feed(byte, function(line, tail, attachments)
        found[#found + 1] = { line, tail ~= nil, attachments }
      end)
    end
    local expected = { { "one", false, { "a\nb", "" } }, { "two", false, {} }, { "three", true, {} } }
    expected[4] = { "#x", false, {} }
    assert.same(expected, found)
    assert.equal("", (lines:finish()))
  end)
end)

describe("a JSON number", function()
  it("is spelled as text.decimal does", function()
    local random = files.random(8)
    for _ = 1, 2000 do
      local number = random.integer(-(1 << 30), 1 << 30) / random.pick { 1, 3, 1000 } * 10.0 ^ random.integer(-14, 9)
      assert.equal(text.decimal(number), json.encode(number))
    end
  end)
end)

describe("a JSON string", function()
  it("has a replacement for each byte that Lua does not take for UTF-8", function()
    local random = files.random(7)
    local pieces =
      { "a", "\n", "é", "🌙", "\xC0", "\xE0", "\xED", "\xF0", "\xF4", "\xF5", "\x80", "\x90", "\xA0", "\xBF" }
    for round = 1, 2000 do
      local bytes = round % 20 == 0 and ("x"):rep(122) or ""
      for _ = 1, 10 do
        bytes = bytes .. random.pick(pieces)
      end
      local mended = text.mend(bytes, function()
        return "\u{FFFD}"
      end)
      assert.equal(mended, json.decode(json.encode(bytes)))
    end
  end)
end)
