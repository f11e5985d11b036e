-- moonpit from Lua, as a contestant. It speaks as python/worker.py does.
--   moonpit run contestant.lua IMAGE
local exec = require "moonpit.docker.exec"
local json = require "moonpit.base.json"
local loop = require "moonpit.loop"
local moonpit = require "moonpit"

local client <close> = assert(moonpit.connect())
---@type moonpit.Sandbox[]
local boxes = {}

---@type table<string, fun(box: moonpit.Sandbox, ...: string): (string|string[])?>
local calls = {}

function calls.open()
  boxes[#boxes + 1] = assert(moonpit.managed(client, { image = arg[1] }))
  return boxes[#boxes].container.id
end

function calls.close()
  table.remove(boxes):close()
end

function calls.execute(box, command)
  local result = box:execute(command)
  assert(result.exit_code == 0, result.output)
  return result.output
end

function calls.read(box, path)
  return assert(box:read(path)).content
end

function calls.write(box, path, content)
  assert(box:write(path, content))
end

function calls.edit(box, path, old, new)
  assert(box:edit(path, old, new))
end

function calls.ls(box, path)
  local paths = {}
  for index, entry in ipairs(assert(box:ls(path)).entries) do
    paths[index] = entry.path
  end
  return paths
end

function calls.grep(box, text, path)
  local lines = {}
  for index, match in ipairs(assert(box:grep(text, { path = path })).matches) do
    lines[index] = ("%s:%d:%s"):format(match.path, match.line, match.text)
  end
  return lines
end

function calls.upload(box, host_path, path)
  assert(box:upload(host_path, path))
end

function calls.download(box, path, host_path)
  assert(box:download(path, host_path))
end
calls.upload_tree, calls.download_tree = calls.upload, calls.download

---@type moonpit.Link?, string?
local cat, heard

--- A floor: one byte to `cat` and back over an engine's stream, with no guest between.
function calls.echo(box, byte)
  if not cat then
    cat = exec.start(client.backend.api, box.container.id, { argv = { "cat" }, stdin = true })
    cat:listen {
      on_output = function(bytes)
        heard = bytes
        loop.notify(cat)
      end,
      on_end = function() end,
    }
  end
  heard = nil
  cat:send(byte)
  cat:flush()
  while not heard do
    assert(loop.wait(cat, loop.deadline(60)), "cat did not answer")
  end
  return heard
end

---@param value any
local function say(value)
  assert(io.stdout:write(json.encode(value), "\n")):flush()
end

say "moonpit from Lua"
for line in io.lines() do
  local outcomes = {}
  for index, step in ipairs(assert(json.decode(line))) do
    local began = moonpit.now()
    local result = calls[step.call](boxes[step.box + 1] or boxes[#boxes], table.unpack(step.arguments))
    outcomes[index] = { moonpit.now() - began, result or "" }
  end
  say(outcomes)
end
