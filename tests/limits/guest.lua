-- Limits that a real guest keeps. A file that is too large is refused before any of it is sent.
local function method(command, name, ...)
  local arguments = { ... }
  return function(scene)
    local box = scene:real(command)
    return box[name], box, table.unpack(arguments)
  end
end

--- The same, with `tell` to put the call's result in words.
local function telling(tell, prepare)
  return function(scene)
    local call = { prepare(scene) }
    return function()
      return tell(assert(call[1](table.unpack(call, 2))))
    end
  end
end

--- Runs a tool of the MCP server and tells what it says.
local function tool(command, file, name, arguments)
  return function(scene)
    local session = { settings = { max_output = 256 << 10, expose = true, checkpoints = true }, checkpoints = {} }
    local place, run = { box = scene:real(command), exposures = {} }, nil
    for _, offered in ipairs(require("moonpit.mcp.tools." .. file)(session)) do
      run = offered.name == name and offered.run or run
    end
    return function()
      local outcome = assert(run(place, arguments))
      return ("%d lines: %s"):format(select(2, outcome.text:gsub("[^\n]+", "")), outcome.text:sub(1, 200))
    end
  end
end

local function count_of(field)
  return function(result)
    return ("%d, truncated: %s"):format(field and result[field] or #result.matches, result.truncated)
  end
end

local function past(mib, path)
  return ("truncate -s %d %s"):format((mib << 20) + 1, path)
end

local LINKS = "touch 0; for i in $(seq 41); do ln -s $((i - 1)) $i; done"
local OWNED = { entries = { a = { content = "", owner = "someone" } } }

local FROM_THE_START = { path = "lines", offset = 1, column = 0, limit = 2001 }

return {
  {
    "A page of `read`",
    "2000, truncated: true",
    1,
    telling(count_of("end_line"), method("seq 10001 >lines", "read", "lines")),
  },
  {
    "Matches of `glob` or `grep`",
    "10000, truncated: true",
    16,
    telling(count_of(), method(nil, "grep", ".", { regex = true })),
  },
  { "Lines of `read`", "2000 lines", 4, tool(nil, "read", "read", FROM_THE_START) },
  { "Lines of `grep`", "500 lines", 4, tool(nil, "search", "grep", { pattern = "1", path = "lines" }) },
  {
    "Files of `glob`",
    "1000 lines",
    4,
    tool("touch $(seq -s '.n ' 1002)", "search", "glob", { pattern = "*.n", path = "." }),
  },
  { "An image", "is over 3.75 MiB", 1, tool("rm *; truncate -s 3932161 lines", "read", "read", FROM_THE_START) },
  {
    "A checkpoint",
    "max_bytes = 2147483648",
    2,
    tool(past(2048, "lines"), "checkpoints", "checkpoint", { name = "a" }),
  },
  {
    "Exposed ports",
    "16 ports are open",
    1,
    function(scene)
      local place = { box = scene:real(), exposures = { ("x"):rep(16):byte(1, -1) } }
      return require "moonpit.mcp.tools.expose" { settings = { expose = true } }[1].run, place, { port = 80 }
    end,
  },
  {
    "A shell's kept state",
    "kept: before",
    64,
    function(scene)
      local shell = assert(scene:real():shell())
      shell:run("A=before")
      return function()
        shell:run("A=after; B=$(head -c 8m /dev/zero | tr '\\0' b)")
        return shell:run("echo kept: $A").output
      end
    end,
  },
  { "A file to edit", "too_large", 1, method(past(64, "large"), "edit", "large", "a", "b") },
  { "A file to patch", "too_large", 1, method(nil, "apply_patch", "--- large\n+++ large\n@@ -1 +1 @@\n-a\n+b\n") },
  { "Links followed in a path", "links", 1, method(LINKS, "write", "41", "a") },
  {
    "A file of `download_files`",
    "too_large",
    1,
    function(scene)
      local box = scene:real(past(256, "large"))
      return function()
        return box:download_files({ "large" })[1]
      end
    end,
  },
  {
    'The tail of `keep = "ends"`',
    "8 MiB",
    128,
    function(scene)
      local box = scene:real()
      return function()
        local options = { keep = "ends", max_output_size = 18 << 20 }
        local output = box:execute("head -c 19m /dev/zero", options).output
        return ("%g MiB"):format((#output - output:find("\n\0", 1, true)) / (1 << 20))
      end
    end,
  },
  {
    "The list of ephemeral paths",
    "too_large",
    1,
    method(past(1, ".moonpit-ephemeral"), "diff", "tests/fixtures/snapshot-1.tar.gz"),
  },
  { "`/etc/passwd` or `/etc/group`, for an `owner`", "too_large", 1, method(past(4, "/etc/passwd"), "apply", OWNED) },
}
