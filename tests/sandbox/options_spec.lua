local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local support = require "tests.support"
local traits = require "tests.support.traits"

local output, fails = commands.output, commands.fails
local BOTH = support.BOTH_CHANNELS

describe("a sandbox", function()
  local options = {
    working_dir = "/usr",
    command_timeout = 1,
    max_output_size = 40,
    env = { A = "box", B = "box" },
    shell = { "bash", "-c" },
  }
  local setting = { spec = { env = { A = "spec", C = "spec" } }, options = options, channels = BOTH }
  support.in_sandbox("lays a call's options over its own", setting, function(box)
    local function say(command, more)
      return output(box, command, require("moonpit.base.tables").merge({ timeout = 30 }, more))
    end
    assert.equal(box.container.id:sub(1, 12), box.id)
    assert.equal("bash /usr box box spec\n", say("echo $0 $PWD $A $B $C"))
    assert.equal("/usr/bin box a=\n'b\n", say('echo $PWD $A "$B"', { cwd = "bin", env = { B = "a=\n'b" } }))
    assert.equal("/etc box\n", say("echo $PWD $B", { cwd = "/etc" }))
    assert.equal(40, #say("seq 100"))
    assert.equal(292, #say("seq 100", { max_output_size = false }))
    assert.equal("[command timed out after 1 seconds]", box:execute("sleep 30").output)
  end)

  support.in_sandbox("refuses senseless options before any I/O, and use after close", {}, function(box, client)
    local operations = client.operations
    for _, name in ipairs { "command_timeout", "max_output_size", "shell", "channel", "working_dir", "user" } do
      for _, value in ipairs { -1, 0 / 0, "", {} } do
        assert.error_matches(function()
          moonpit.sandbox(box.container, { [name] = value })
        end, name)
      end
    end
    assert.equal(operations, client.operations)

    local second = support.must(moonpit.sandbox(box.container))
    local task <close> = commands.start(second, "sleep 900")
    commands.await_sleepers(box, "900", 1)
    assert.is_true(second:close())
    assert.is_true(second:close())
    fails("CancelledError", task:wait())
    commands.await_sleepers(box, "900", 0)
    for _, method in ipairs { "execute", "read", "kill_all", "verify_timeout", "verify_python" } do
      assert.error_matches(function()
        second[method](second, "x")
      end, method .. " was called on a sandbox that is closed")
    end
  end)

  support.in_sandbox("verifies what the image has", { channels = BOTH }, function(box)
    assert.is_true(box:verify_timeout())
    assert.is_true(box:verify_python())
    output(box, "rm /usr/bin/python3")
    support.fails("MissingPythonError", box:verify_python())
    output(box, "rm /usr/bin/timeout")
    local again <close> = support.must(moonpit.sandbox(box.container, { channel = box.channel }))
    if box.channel == "guest" then return assert.is_true(again:verify_timeout()) end
    support.fails("MissingTimeoutError", again:verify_timeout())
    fails("MissingTimeoutError", again:execute("true"))
  end)

  support.behaves("is not handed over when a verification fails", function()
    local client <close> = support.connect()
    support.fails("MissingPythonError", moonpit.managed(client, { image = support.BUSYBOX }, { verify_python = true }))
    if not traits.has("plain_channel") then return end
    support.fails("MissingTimeoutError", moonpit.managed(client, { image = support.EMPTY }, { channel = "plain" }))
  end)

  local user = traits.has("other_users") and 1000 or 0
  local seen
  local answers = {
    refuse = function()
      return nil, "not here"
    end,
    raise = function()
      error("broken hook")
    end,
    forget = function() end,
    spoil = function(request)
      request.timeout = -1
      return request
    end,
    rewrite = function(request)
      request.command, request.cwd, request.user = "echo $PWD $X $(id -u)", "/etc", user
      request.env.X = "hooked"
      return request
    end,
  }
  local policy = {
    command = function(proceed, request)
      seen = require("moonpit.base.tables").copy(request)
      return (answers[request.env.ANSWER] or proceed)(request)
    end,
  }
  support.in_sandbox("asks the command hook", { policy = policy, channels = BOTH }, function(box)
    local function ask(answer)
      return box:execute("touch ran", { env = { ANSWER = answer } })
    end
    assert.equal("not here", fails("PolicyError", ask("refuse")).message)
    assert.matches("broken hook", fails("PolicyError", ask("raise")).message)
    fails("PolicyError", ask("forget"))
    fails("PolicyError", ask("spoil"))
    assert.equal(("/etc hooked %d\n"):format(user), ask("rewrite").output)
    assert.equal("", output(box, { "ls" }))
    assert.same({ command = { "ls" }, cwd = "/workspace", env = {}, timeout = 150, sandbox = box.id }, seen)
  end)
end)
