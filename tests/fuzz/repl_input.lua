-- What is piped to the REPL gives the same lines however it is cut, and Tab on one inserts no control character.
package.loaded["moonpit.terminal"] = { size = function() end } -- only the program has it
local Input = require "moonpit.cli.repl.input"
local complete = require "moonpit.cli.repl.complete"

local function lines_of(bytes, step)
  local input, at, lines = Input.new(complete), 1, {}
  function input.receive()
    at = at + step
    return at - step <= #bytes and bytes:sub(at - step, at - 1) or nil
  end
  for line in input.read, input, "" do
    table.insert(lines, line)
  end
  return lines
end

local session = { environment = { string = string, text = "a" }, box = { working_dir = "/" } }

function session.resolve(_, path)
  return path
end

function session.box.ls()
  return { entries = { { path = "/a b" }, { path = "/a\27" }, { path = "/é", is_dir = true }, { path = "/è" } } }
end

return {
  seeds = { "string.re\r\n:cat a\n!ls /\nbox:read('", "\xEF\xBB\xBF:h\n\n", "\xFF\xFEa\0\n\0", "a\rb\r" },
  run = function(bytes)
    for _, line in ipairs(lines_of(bytes:sub(1, 200), 200)) do
      if not line:find("^%s*:") or line:find("^:cat ") or not line:find("%s") then -- others list the host or the engine
        local insertion = complete(session, line)
        assert(not insertion or insertion == "\t" or not insertion:find("%c"), "Tab inserts a control character")
      end
    end
    local plain = bytes:sub(1, 200):gsub("[\0\r\128-\255]", "")
    local saved = "\xEF\xBB\xBF" .. plain:gsub("\n", "\r\n")
    assert(table.concat(lines_of(plain, 200), "\n") == table.concat(lines_of(saved, 1), "\n"), "the lines differ")
  end,
}
