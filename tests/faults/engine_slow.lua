-- These restart a Docker daemon, which takes root and time, so only `make test-faults` runs them.
local Calls = require "tests.faults.rig.calls"
local Engine = require "tests.faults.rig.engine"
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local SPEC = { image = support.BUSYBOX }

describe("an engine", function()
  local engine = Engine.for_block()

  for _, signal in ipairs { "KILL", "TERM" } do
    support.it(("that gets SIG%s fails every call, and works after a restart"):format(signal), function()
      local scratch <close> = support.scratch()
      local client <close> = engine:connect()
      local provisioner = moonpit.provisioner(client)
      local box <close> = Engine.open(client)
      local tied <close> = Engine.open(client, nil, { lifeline = true })
      local plain <close> = support.must(moonpit.sandbox(box.container, { channel = "plain" }))
      local calls = Calls.new(box, scratch.path, 30000)
      local running = { commands.start(box, "sleep 900"), commands.start(plain, "sleep 900") }
      running[3] = commands.start(tied, "sleep 900")
      commands.await_sleepers(box, "900", 2)
      commands.await_sleepers(tied, "900", 1)
      local writing <close> = moonpit.task(function()
        repeat
          local written, err = calls:make("write")
          if not written then return err end
        until false
      end)
      moonpit.step(0)
      engine:kill(signal)

      local function assert_lost(err)
        assert(
          err and (err.code == "unreachable" or err:is("SandboxGoneError") or err:is("ProtocolError")),
          tostring(err)
        )
      end
      assert_lost(writing:wait(60))
      for _, result in ipairs(support.must(moonpit.wait_all(running, 60))) do
        assert_lost(result.error)
      end
      for _, name in ipairs(Calls.NAMES) do
        support.fails("unreachable", calls:make(name))
      end
      support.fails("unreachable", provisioner:list())
      support.fails("unreachable", moonpit.managed(client, SPEC))
      support.fails("unreachable", tied:close())

      engine:restart()
      commands.fails("SandboxGoneError", box:execute("true"))
      support.must(box.container:start())
      calls:audit("write")
      support.must(box:close())
      engine:assert_clean()
    end)
  end

  support.it("that is frozen fails each request at its deadline", function()
    local client <close> = engine:connect()
    local provisioner = moonpit.provisioner(client)
    local box <close> = Engine.open(client, nil, { lifeline = true, file_timeout = 5 })
    do
      local _ <close> = tables.guard(function()
        engine:shell("kill -CONT $(cat @/pid)")
      end)
      engine:shell("kill -STOP $(cat @/pid)")
      local connecting <close> = moonpit.task(moonpit.connect, { host = engine.host })
      local starting <close> = moonpit.task(moonpit.managed, client, SPEC)
      local listing <close> = moonpit.task(provisioner.list, provisioner)
      support.fails("TimeoutError", box:write("note", "lost"))
      local closing <close> = moonpit.task(box.close, box)
      support.must(moonpit.wait_all({ connecting, starting, listing, closing }, 90))
      support.fails("unreachable", connecting:wait(0))
      for _, task in ipairs { starting, listing, closing } do
        support.fails("TimeoutError", task:wait(0))
      end
    end
    engine:assert_clean()
  end)

  support.it("whose disk is full refuses to create or write, and works once there is room", function()
    local scratch <close> = support.scratch()
    engine:kill("TERM")
    engine:inside("mount -t tmpfs -o size=64m tmpfs @/data")
    engine:restart()
    engine:load_image()
    local client <close> = engine:connect()
    do
      local box <close> = Engine.open(client, nil, { lifeline = true })
      local calls, refusals = Calls.new(box, scratch.path, 30000), 0
      engine:inside("! cat /dev/zero >@/data/filler")
      support.fails("no_space", calls:make("upload"))
      repeat -- a little more room each time, so that each step is the one to fail
        local other <close>, err = moonpit.managed(client, SPEC)
        if err then assert.matches("no space left", support.fails("EngineError", nil, err).message:lower()) end
        refusals = refusals + (err and 1 or 0)
        engine:inside("truncate -s -32K @/data/filler")
      until other
      assert.is_true(refusals > 1)
      engine:inside("rm @/data/filler")
      calls:audit("upload")
    end
    engine:assert_clean()
  end)
end)
