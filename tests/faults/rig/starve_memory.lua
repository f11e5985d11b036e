-- Fails Lua's allocations in turn: moonpit run starve_memory.lua HOST ALLOCATOR.so STRIDE NAME...
local Calls = require "tests.faults.rig.calls"
local moonpit = require "moonpit"

local host, library, stride = arg[1], arg[2], math.tointeger(arg[3])
local starved = assert(package.loadlib(library, "starved"))
local SPEC = { image = "moonpit-test/busybox" }
local PATIENCE = 50 -- seconds; a call that has lost its answer would wait for longer

local client <close> = assert(moonpit.connect { host = host })
local box <close> = assert(moonpit.managed(client, SPEC, { lifeline = false }))
local folder = os.tmpname()
assert(os.remove(folder) and os.execute("mkdir " .. folder))
local _ <close> = require("moonpit.base.tables").guard(function()
  os.execute("rm -r " .. folder)
end)
local calls = Calls.new(box, folder, 30)

local ENGINE_CALLS = {
  connect = function()
    local other <close>, err = moonpit.connect { host = host }
    return other, err
  end,
  find = function()
    return moonpit.provisioner(client):find(box.container.name)
  end,
  managed = function()
    local other <close>, err = moonpit.managed(client, SPEC)
    return other, err
  end,
  task = function()
    local task <close> = moonpit.task(box.stat, box, "note")
    return task:wait()
  end,
}

for _, name in ipairs { table.unpack(arg, 4) } do
  local action = ENGINE_CALLS[name] or function()
    return calls:make(name)
  end
  local function audit(result)
    if ENGINE_CALLS[name] then return calls:audit("stat") end
    calls:audit(name, result)
  end
  audit(assert(action())) -- what happens only once would shift the count
  local position, failures = 1, 0
  repeat
    local began, place = moonpit.now(), ("allocation %d of %s"):format(position, name)
    local failed, returned, result, err = starved(position, action)
    assert(moonpit.now() - began < PATIENCE, place .. " hung")
    local fitting = returned and (result or moonpit.errors.is(err)) or result == "not enough memory"
    assert(fitting, ("%s ended in: %s"):format(place, err or result))
    local sound, problem = pcall(audit, returned and result)
    assert(sound, ("after %s: %s"):format(place, problem))
    position, failures = position + stride, failures + (returned and result and 0 or 1)
  until not failed
  print(name, failures)
end
