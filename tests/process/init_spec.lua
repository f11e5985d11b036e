local Daemon = require "tests.support.daemon"
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local owned = require "tests.support.owned"
local support = require "tests.support"
local traits = require "tests.support.traits"

local must, fails = support.must, support.fails
local BUSYBOX = { spec = { image = support.BUSYBOX } }

local function read_all(process)
  must(process:wait(30))
  return must(process:read())
end

describe("a spawned process", function()
  support.in_sandbox("gives what is new at each read, and then its exit code", BUSYBOX, function(box)
    local process = must(
      box:spawn(
        'while read line; do echo "$A $line $PWD"; done; echo bye >&2; exit 3',
        { env = { A = "a" }, cwd = "/tmp" }
      )
    )
    assert.same({ "", nil }, { must(process:read()).output, process.exit_code })
    assert.equal("", must(process:read { wait = 0.05 }).output)
    fails("TimeoutError", process:wait(0.01))
    for _, word in ipairs { "one", "two" } do
      must(process:write(word .. "\n"))
      local reading = must(process:read { wait = 30 })
      assert.same({ "a " .. word .. " /tmp\n", 0 }, { reading.output, reading.dropped, reading.exit_code })
    end
    must(process:close_stdin())
    fails("stdin_closed", process:write("late"))
    local last = read_all(process)
    assert.same({ "bye\n", 3, false }, { last.output, last.exit_code, last.timed_out })
    assert.same({ "", 3 }, { must(process:read { wait = 30 }).output, process.exit_code })
  end)

  support.in_sandbox("tells how it ended, or why it never began", BUSYBOX, function(box)
    local late = read_all(must(box:spawn("setsid sleep 801 & sleep 802", { timeout = 0.2 })))
    assert.same({ 124, true }, { late.exit_code, late.timed_out })
    commands.await_sleepers(box, "80[12]", 0)
    local missing = read_all(must(box:spawn { "nope" }))
    assert.same({ 127, "nope: not found\n" }, { missing.exit_code, missing.output })
    fails("file_not_found", box:spawn("true", { cwd = "/absent" }))
    fails("invalid_command", box:spawn(""))
    local signalled = must(box:spawn { "sleep", "803" })
    must(signalled:signal("SIGUSR1"))
    assert.same({ 138, 10 }, { must(signalled:wait()).exit_code, must(signalled:wait()).signal })
    assert.error_matches(function()
      signalled:signal("LOUD")
    end, "a signal must be")
  end)

  support.in_sandbox("is killed with its whole tree, also after its own end", BUSYBOX, function(box)
    local bystander = must(box:spawn("sleep 810"))
    local living = must(box:spawn("setsid sleep 811 & (trap '' TERM; sleep 812) & sleep 813"))
    local ended = must(box:spawn("setsid sleep 814 & exit 0"))
    assert.equal(0, must(ended:wait()).exit_code)
    commands.await_sleepers(box, "81[0-4]", 5)
    assert.equal(137, must(living:kill()).exit_code)
    assert.equal(0, must(ended:kill()).exit_code)
    do
      local _ <close> = must(box:spawn("sleep 815"))
    end
    commands.await_sleepers(box, "81[0-5]", 1)
    must(box:kill_all())
    assert.equal(137, must(bystander:wait()).exit_code)
  end)

  support.in_sandbox("keeps the latest of what nobody reads, and counts the rest", BUSYBOX, function(box)
    local flood = must(box:spawn("head -c 30000000 /dev/zero; printf end"))
    assert.equal("free\n", box:execute("echo free").output)
    local reading = read_all(flood)
    assert.same(
      { 1 << 20, 30000003, "end" },
      { #reading.output, #reading.output + reading.dropped, reading.output:sub(-3) }
    )
    assert.equal(0, must(flood:read()).dropped)
  end)

  support.in_sandbox("takes more input than any buffer, and every byte of it", BUSYBOX, function(box)
    local input = ("0123456789\0\255\n"):rep(400000)
    local process = must(box:spawn("sleep 0.2; sha256sum"))
    must(process:write(input))
    must(process:close_stdin())
    assert.equal(require("moonpit.base.text").sha256(input), read_all(process).output:match("%x+"))
  end)

  support.in_sandbox("fits a token budget with head and tail, and says how large it was", BUSYBOX, function(box)
    local process = must(box:spawn("seq 10000"))
    must(process:wait())
    local reading = must(process:read { max_tokens = 25 })
    assert.matches("^1\n2\n.*%[%.%.%. %d+ bytes omitted %.%.%.%].*\n10000\n$", reading.output)
    assert.is_true(#reading.output <= 100)
    assert.same({ true, 48894, 12224 }, { reading.truncated, reading.total_bytes, reading.total_tokens })
  end)

  support.in_sandbox("loses nothing to a cancelled read, a failed expect or a split character", BUSYBOX, function(box)
    local process = must(box:spawn([[read x; printf 'caf\303'; read x; printf '\251 1=2 rest'; read x]]))
    do
      local _ <close> = moonpit.task(process.read, process, { wait = 30 })
      moonpit.sleep(0.02)
      must(process:write("\n"))
    end
    must(process:write("\n"))
    local seen = must(process:expect("(%d)=(%d)"))
    assert.same({ "1=2", { "1", "2" } }, { seen.match, seen.captures })
    assert.matches("é $", seen.before)
    assert.equal(" rest", fails("TimeoutError", process:expect("never", 0.05)).output)
    must(process:close_stdin())
    assert.equal(1, fails("process_ended", process:expect("never")).exit_code)
    assert.equal(" rest", must(process:read()).output)
  end)

  support.in_sandbox("gives each byte once to readers that race", BUSYBOX, function(box)
    local process, parts = must(box:spawn("for i in $(seq 50); do echo $i; usleep 2000; done")), {}
    local function reader()
      repeat
        local reading = must(process:read { wait = 30 })
        table.insert(parts, reading.output)
      until reading.exit_code
    end
    must(moonpit.wait_all { moonpit.task(reader), moonpit.task(reader) })
    assert.equal(box:execute("seq 50").output, table.concat(parts))
  end)
end)

describe("a sandbox's processes", function()
  support.in_sandbox("make way at 64 only if they have ended", BUSYBOX, function(box)
    local ended = must(box:spawn("true"))
    must(ended:wait())
    local first = must(box:spawn { "sleep", "820" })
    for _ = 2, 64 do
      must(box:spawn { "sleep", "820" })
    end
    fails("NotFoundError", ended:read())
    fails("too_many_processes", box:spawn("true"))
    commands.await_sleepers(box, "820", 64)
    local list = must(box:processes())
    assert.same({ 64, "sleep 820" }, { #list, list[1].command, list[1].exit_code })
    assert.equal(first, list[1])
    must(first:kill())
    assert.equal(137, must(box:processes())[1].exit_code)
    must(box:spawn("true"))
    fails("NotFoundError", box:process(first.id))
  end)

  for _, kind in ipairs { "moonpit's", "someone else's" } do
    support.behaves(("outlive their host in a container that is %s"):format(kind), function()
      local client <close> = support.connect()
      local held <close> = owned.name(client)
      local container = kind == "moonpit's"
          and must(moonpit.provisioner(client):provision { image = support.BUSYBOX, name = held.name })
        or owned.foreign(client, held.name)
      local user = traits.only("other_users", "nobody")
      local starter <close> = Daemon.lua(([[
        local box = assert(moonpit.sandbox(assert(moonpit.provisioner(assert(moonpit.connect())):find(%q))))
        local process = assert(box:spawn("echo heard; read x; echo unheard; cat", { user = %q }))
        assert(process:expect("heard\n"))
        assert(process:write("\n"))
        print("id=" .. process.id .. ".")
        moonpit.sleep(600)]]):format(held.name, user))
      local id = starter:await("id=(%x+)%.")
      starter:kill()
      local box <close> = must(moonpit.sandbox(container))
      if user then fails("NotFoundError", box:process(id)) end
      local process = must(box:process(id, { user = user }))
      must(process:write("more\n"))
      assert.equal("unheard\nmore\n", must(process:expect("more\n")).output)
    end)
  end

  local asked, heard = {}, {}
  local policy = {
    command = function(proceed, request)
      table.insert(asked, request.command)
      if request.command == "forbidden" then return nil, "not that" end
      return proceed(request)
    end,
    event = function(_, event)
      if event.type == "finish" and event.process then table.insert(heard, { event.operation, event.exit_code }) end
    end,
  }
  support.in_sandbox(
    "pass the policy, as do a shell's commands",
    { spec = BUSYBOX.spec, policy = policy },
    function(box)
      asked, heard = {}, {}
      fails("PolicyError", box:spawn("forbidden"))
      must(must(box:spawn("exit 5")):wait())
      assert.is_true(must(box:shell()):run("forbidden").error:is("PolicyError"))
      assert.same({ "forbidden", "exit 5", ":", "forbidden" }, asked)
      assert.same({ { "spawn" }, { "process_wait", 5 } }, heard)
    end
  )

  support.in_sandbox("need the guest", { channels = { "plain" } }, function(box)
    fails("UnsupportedError", box:spawn("true"))
    fails("UnsupportedError", box:processes())
  end)
end)

describe("a process on a terminal", function()
  support.in_sandbox("runs python3 -i, which Ctrl-C interrupts and Ctrl-D ends", {}, function(box)
    local python = must(box:spawn({ "python3", "-i" }, { tty = true }))
    must(python:expect(">>> "))
    must(python:write("6 * 7\n"))
    local answer = must(python:expect(">>> "))
    assert.equal("6 * 7\n42\n", answer.before)
    assert.matches("42\r\n", answer.raw)
    for _, interrupt in ipairs { { "write", "\3" }, { "signal", "INT" } } do
      must(python:write("import time; print('a' + 'sleep'); [time.sleep(0.01) for _ in range(60000)]\n"))
      must(python:expect("asleep\n"))
      must(python[interrupt[1]](python, interrupt[2]))
      must(python:expect("KeyboardInterrupt\n>>> "))
    end
    must(python:write("pass\n")) -- or Python would exit as if interrupted
    must(python:expect("pass\n>>> "))
    support.eventually(function() -- readline drops one that comes between its prompt and its read
      python:close_stdin()
      return python:wait(0.5)
    end)
    assert.equal(0, python.exit_code)
  end)

  support.in_sandbox("runs pdb", {}, function(box)
    must(box:write("bug.py", "def half(n):\n    return n / 0\n\nhalf(84)\n"))
    local pdb <close> = must(box:spawn({ "python3", "-m", "pdb", "bug.py" }, { tty = true }))
    local said
    for _, line in ipairs { "break 2", "continue", "p n // 2", "" } do
      said = must(pdb:expect("%(Pdb%) ")).before
      must(pdb:write(line .. "\n"))
    end
    assert.equal("p n // 2\n42\n", said)
  end)

  support.in_sandbox("has a size that can change, for any user", { spec = { user = "1000:1000" } }, function(box)
    local script = "trap 'stty size </dev/tty' WINCH; stty size; echo $TERM; while :; do sleep 0.02; done"
    local process <close> = must(box:spawn(script, { tty = true, rows = 30, cols = 100 }))
    assert.equal("30 100\nxterm\n", must(process:expect("xterm\n")).output)
    must(process:resize(50, 132))
    assert.equal("50 132\n", must(process:expect("\n")).output)
    local brief = read_all(must(box:spawn([[printf '\033[1;31mred\033[0m\n10%%\r100%%\n']], { tty = true })))
    assert.same({ "red\n100%\n", "\27[1;31mred\27[0m\r\n10%\r100%\r\n" }, { brief.output, brief.raw })
  end)
end)
