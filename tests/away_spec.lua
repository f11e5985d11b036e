-- A file of its own, with an early name, so that the other specs run during its minute.
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local support = require "tests.support"

local output = commands.output

describe("a sandbox", function()
  support.it("loses nothing while the host is away for a minute", function()
    local client <close> = support.connect()
    local box <close> = support.must(moonpit.managed(client, { image = support.DEBIAN }))
    local fetch = "curl -sf --noproxy '*' http://localhost:8000/page"
    output(box, "echo served >page; python3 -m http.server --bind 127.0.0.1 &")
    support.eventually(function()
      return box:execute(fetch).exit_code == 0
    end)
    local finished <close> = commands.start(box, "sleep 2; echo done", { timeout = 10 })
    local flood <close> = commands.start(box, "sleep 2; head -c 20000000 /dev/zero", { max_output_size = false })
    local overdue <close> = commands.start(box, "sleep 900", { timeout = 5 })
    commands.await_sleepers(box, "900", 1)

    assert.same({ "", 0 }, { support.shell("sleep 60") })

    local result = finished:wait()
    assert.same({ 0, "done\n" }, { result.exit_code, result.output })
    assert.equal(20000000, #flood:wait().output)
    result = overdue:wait()
    assert.same({ 124, true }, { result.exit_code, result.timed_out, result.error })
    assert.is_true(result.duration < 30)
    -- The server logs each request before it answers, and these lines are more than a pipe holds.
    local query = "?" .. ("q"):rep(30000)
    for _ = 1, 5 do
      assert.equal("served\n", output(box, fetch .. query, { timeout = 20 }))
    end
  end)
end)
