local Daemon = require "tests.support.daemon"
local Engine = require "tests.faults.rig.engine"
local Relay = require "tests.faults.rig.relay"
local moonpit = require "moonpit"
local support = require "tests.support"

-- A container without a lifeline stays until its lifetime is over, so that is short.
local WAYS = { managed = "moonpit.managed(client, { image = IMAGE })" }
if Engine.EXHAUSTIVE then
  WAYS["managed, with helpers and volumes"] =
    'moonpit.managed(client, { image = IMAGE, read_only = true, user = "nobody" })'
  WAYS.provisioned = "moonpit.provisioner(client):provision { image = IMAGE, max_lifetime_seconds = 3 }"
end

-- Where a request stands when the fault comes.
local MOMENTS = { ["is answered"] = { direction = "down", after = 0 } }
if Engine.EXHAUSTIVE then MOMENTS["is on its way"] = { direction = "up", after = 0 } end

local HOST = [[
  local IMAGE, client, err = %q, moonpit.connect { host = %q }
  local made
  if client then made, err = %s end
  print("ended", made and "well" or moonpit.errors.is(err) and err.class.name)
  os.exit(0)]]

describe("provisioning", function()
  local engine = Engine.for_block()

  --- Runs a host once for each request that it makes, and calls `strike` when the fault has met that request.
  local function at_each_step(call, fault, moment, strike)
    local relay <close> = Relay.start(engine)
    local steps = {}
    repeat
      relay:order { fault = fault, direction = moment.direction, after = moment.after, request = #steps + 1 }
      local host <close> = Daemon.lua(HOST:format(support.BUSYBOX, relay.host, call))
      support.eventually(function()
        return relay:struck() or host:output():find("ended")
      end, 60)
      local step = relay:struck()
      if step then strike(host, step) end
      steps[#steps + 1] = step
    until not step
    assert.matches("/_ping .*/create .*/archive .*/start .*/json", table.concat(steps, " "))
    engine:assert_clean()
  end

  for way, call in pairs(WAYS) do
    for when, moment in pairs(MOMENTS) do
      local case = ("as any request %s (%s)"):format(when, way)
      support.it("leaves only what gc removes, if its host is killed " .. case, function()
        at_each_step(call, "stall", moment, Daemon.kill)
      end)

      support.it("is an EngineError, if the connection is cut " .. case, function()
        at_each_step(call, "cut", moment, function(host, step)
          local needless = step:find("^DELETE") -- a helper that stays is no reason to fail
          assert.equal(needless and "well" or "EngineError", host:await("ended\t(%S+)"))
        end)
      end)
    end
  end

  support.it("leaves only what gc removes, if its host is killed in the middle of the upload", function()
    local relay <close> = Relay.start(engine)
    relay:order { fault = "stall", direction = "up", after = 20000, request = "each" }
    local host <close> = Daemon.lua(HOST:format(support.BUSYBOX, relay.host, WAYS.managed))
    assert.matches(
      "^PUT .*/archive$",
      support.eventually(function()
        return relay:struck()
      end, 60)
    )
    host:kill()
    relay:order()
    local client <close> = engine:connect()
    assert.equal("created", support.must(moonpit.provisioner(client):list())[1].status)
    engine:assert_clean()
  end)
end)
