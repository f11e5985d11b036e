-- What a case of tests/limits_spec.lua may ask for. All of it goes when the scene is closed.
local liar = require "tests.support.lying_guest"
local moonpit = require "moonpit"
local support = require "tests.support"

local Scene = { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30 }
Scene.__index = Scene

function Scene.new()
  return setmetatable({ kept = {} }, Scene)
end

function Scene:keep(object)
  table.insert(self.kept, object)
  return object
end

function Scene:__close()
  while #self.kept > 0 do
    local _ <close> = table.remove(self.kept)
  end
end

--- A sandbox with no engine, whose guest follows `scripts`.
function Scene:liar(scripts)
  return self:keep((liar.sandbox(scripts or {})))
end

--- The scene's one real sandbox, after `command` has run in it.
function Scene:real(command)
  if not self.box then
    self.box = self:keep(support.must(moonpit.managed(self:keep(support.connect()), { image = support.BUSYBOX })))
  end
  local result = self.box:execute(command or "true")
  assert(result.exit_code == 0, result.output)
  return self.box
end

--- A path on the host where nothing is.
function Scene:path()
  return self:keep(support.scratch()).path .. "/file"
end

--- A host file that starts with `start`, and has a hole up to `size`.
function Scene:file(size, start)
  local path = self:path()
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(start or "") and file:seek("set", size - 1) and file:write("\0"))
  return path
end

--- A case's `prepare` for a method of a sandbox. An argument that is a function is called to make it.
function Scene.method(name, ...)
  local arguments = { ... }
  return function(scene)
    local box, made = scene:liar(), {}
    for index, argument in ipairs(arguments) do
      made[index] = type(argument) == "function" and argument(scene) or argument
    end
    return box[name], box, table.unpack(made)
  end
end

--- A long text that is made only when its case runs.
function Scene.many(piece, count)
  return function()
    return piece:rep(count)
  end
end

return Scene
