local Daemon = require "tests.support.daemon"
local program = require "tests.support.program"
local support = require "tests.support"

local PRELUDE = [[
  io.stdout:setvbuf("no")
  local moonpit = require "moonpit"
  local function scope(name)
    return setmetatable({}, { __close = function() moonpit.sleep(0.01) print("closed " .. name) end })
  end
]]

--- Signals a script once it has printed "ready". Returns its output, and how it ended.
local function signalled(signal, source)
  local script <close> = Daemon.start(function(folder)
    support.write_file(folder .. "/job.lua", PRELUDE .. source)
    return ("%s run %s/job.lua"):format(program.PATH, folder)
  end)
  script:await("ready")
  support.shell(("kill -%s %s"):format(signal, script.pid))
  local _, how, code = script.pipe:close()
  return { script:output(), how, code }
end

describe("a signal to moonpit run", function()
  local DOING = {
    sleeps = "moonpit.sleep(900)",
    steps = "while true do moonpit.step(900) end",
    ["never waits"] = "while true do end",
  }
  for name, source in pairs(DOING) do
    support.it("closes the scopes of a script that " .. name, function()
      local ending = signalled("INT", 'local _ <close> = scope("script") print("ready") ' .. source)
      assert.same({ "ready\nclosed script\n", "exit", 130 }, ending)
    end)
  end

  support.it("closes those of its tasks, and so removes a sandbox without a lifeline", function()
    local name = support.unique("moonpit-test")
    local source = [[moonpit.task(function()
      local _ <close> = scope("task")
      local box <close> = assert(moonpit.managed(moonpit.connect(), { image = %q, name = %q }, { lifeline = false }))
      box:execute("echo ready; sleep 900", { on_output = function(bytes) io.write(bytes) end })
    end)]]
    assert.same({ "ready\nclosed task\n", "exit", 143 }, signalled("TERM", source:format(support.BUSYBOX, name)))
    local client <close> = support.connect()
    assert.is_nil(client.backend:find(name))
  end)

  support.it("ends a script that will not be cancelled", function()
    local source = 'require("moonpit.terminal").limit_grace(1) while true do pcall(function() %s end) end'
    local ending = signalled("TERM", source:format('print("ready") moonpit.sleep(900)'))
    assert.same({ "signal", 15 }, { table.unpack(ending, 2) })
  end)
end)
