-- Makes each call with no descriptor to spare, then one, and so on: moonpit run starve_descriptors.lua HOST FOLDER
local Calls = require "tests.faults.rig.calls"
local moonpit = require "moonpit"

local host, folder = ...
local SPEC = { image = "moonpit-test/busybox" }

local function all_but(spare)
  collectgarbage()
  local hoard = {}
  for file in
    function()
      return (io.open("/dev/null"))
    end
  do
    hoard[#hoard + 1] = file
  end
  for _ = 1, spare do
    table.remove(hoard):close()
  end
  return require("moonpit.base.tables").guard(function()
    for _, file in ipairs(hoard) do
      file:close()
    end
  end)
end

--- Prints the message of each failure on the way to a success.
local function squeeze(name, action, audit)
  for spare = 0, 20 do
    local result, err
    do
      local _ <close> = all_but(spare)
      result, err = action()
    end
    if audit then audit(result) end
    if result then return result end
    assert(moonpit.errors.is(err), err)
    print(("%s with %d: %s: %s"):format(name, spare, err.code, err.message))
  end
  error(name .. " never had enough")
end

local client <close> = squeeze("connect", function()
  return moonpit.connect { host = host }
end)
local box <close> = squeeze("managed", function()
  return moonpit.managed(client, SPEC)
end)
local calls = Calls.new(box, folder, 30)
for _, name in ipairs(Calls.NAMES) do
  squeeze(name, function()
    return calls:make(name)
  end, function(result)
    calls:audit(name, result)
  end)
end
local _ <close> = squeeze("sandbox", function()
  return moonpit.sandbox(box.container, { user = "nobody" })
end)
local _ <close> = squeeze("expose", function()
  return box:expose(8000)
end)
squeeze("snapshot", function()
  return box:snapshot(folder .. "/saved.tar.gz")
end)
