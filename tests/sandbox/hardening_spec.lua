local commands = require "tests.support.commands"
local support = require "tests.support"
local traits = require "tests.support.traits"

local output = commands.output

local TRACE = [[
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
print(libc.ptrace(16, 1, 0, 0), ctypes.get_errno())
]]
-- Bounded, and it leaves its children behind to hold every slot.
local FILL = [[
import os, sys, time
for _ in range(int(sys.argv[1])):
    try:
        if os.fork() == 0:
            time.sleep(600)
            os._exit(0)
    except OSError:
        print("full", flush=True)
        break
time.sleep(600)
]]

describe("a default sandbox", function()
  support.in_sandbox("is hardened", { channels = support.BOTH_CHANNELS }, function(box, client)
    local status = output(box, "cat /proc/self/status")
    for _, set in ipairs { "Inh", "Prm", "Eff", "Bnd", "Amb" } do
      assert.matches("\nCap" .. set .. ":\t0+\n", status)
    end
    assert.matches("\nNoNewPrivs:\t1\n", status)
    assert.matches("\nSigBlk:\t0+\n", status)
    if traits.has("only_loopback") then assert.equal("lo\n", output(box, "ls /sys/class/net")) end
    assert.equal("127.0.0.1\n", output(box, [[python3 -c 'import socket; print(socket.gethostbyname("localhost"))']]))
    assert.equal("0\n1\n2\n3\n", output(box, { "ls", "/proc/self/fd" })) -- 3 is the listing's own

    local quota = math.min(2, client.backend:cpu_count() or 2) * 100000 // 1 | 0
    local pids = traits.only("own_pids_limit", 512)
    local limits = box:execute("test -e /sys/fs/cgroup/cgroup.controllers").exit_code == 0
        and { ["memory.max"] = 2 << 30, ["memory.swap.max"] = 0, ["pids.max"] = pids, ["cpu.max"] = quota .. " 100000" }
      or {
        ["memory/memory.limit_in_bytes"] = 2 << 30,
        ["memory/memory.memsw.limit_in_bytes"] = 2 << 30,
        ["pids/pids.max"] = pids,
        ["cpu/cpu.cfs_quota_us"] = quota,
        ["cpu/cpu.cfs_period_us"] = 100000,
      }
    for file, limit in pairs(limits) do
      assert.equal(limit .. "\n", output(box, "cat /sys/fs/cgroup/" .. file), file)
    end
  end)

  support.in_sandbox("keeps its guest out of a command's reach", {}, function(box)
    output(box, "sleep 800 &")
    output(box, "for signal in TERM INT HUP QUIT KILL STOP SEGV ABRT; do kill -$signal 1; done")
    assert.equal(143, box:execute("kill 0").exit_code)
    assert.equal("-1 1\n", output(box, { "python3", "-c", TRACE }))
    for _, probe in ipairs { "cat /proc/1/fd/0", "echo x >/proc/1/fd/1", "cat /proc/1/mem", "cat /proc/$PPID/fd/0" } do
      assert.matches("Permission denied", box:execute(probe).output)
    end
    local refusal = traits.has("copied_guest") and "Permission denied" or "Read%-only file system"
    assert.matches(refusal, box:execute("rm -f /.moonpit/*").output)
    assert.equal("1000\n", output(box, "cat /proc/self/oom_score_adj"))
    assert.equal(1, commands.sleepers(box, "800"))
  end)

  support.in_sandbox("passes a keeper on to the next command, and nothing else", {}, function(box)
    local function keeper()
      return output(box, "echo $PPID")
    end
    local state = "env; pwd; umask; ls /proc/self/fd; cat; grep -E '^Sig(Pnd|Blk|Ign)' /proc/self/status"
    local first = output(box, state)
    support.eventually(function()
      return keeper() == keeper()
    end)
    local options = { env = { EXTRA = "1", PATH = "/bin" }, cwd = "/tmp", stdin = "in", split = true }
    assert.equal("1 /bin in", box:execute('umask 77; printf "$EXTRA $PATH "; cat', options).stdout)
    for _, size in ipairs { 30000, 40000, 200000 } do
      assert.equal(size .. "\n", output(box, ("printf %s | wc -c"):format(("x"):rep(size))))
    end
    assert.equal(127, box:execute({ "no-such-program" }).exit_code)
    assert.equal(first, output(box, state))

    output(box, "sleep 700 &")
    assert.is_true(box:execute("sleep 701", { timeout = 0.1 }).timed_out)
    commands.await_sleepers(box, "700", 1)
    assert.equal(1, support.must(box:kill_all()).killed)
  end)

  support.in_sandbox("outlives a command that kills everything", {}, function(box)
    local result = box:execute("kill -9 -1; echo still here") -- which also hits an exec that carries the channel
    if traits.has("lifeline_channel") then assert.same({ "still here\n", 0 }, { result.output, result.exit_code }) end
    assert.equal(7, box:execute("kill -STOP $PPID; exit 7", { timeout = 20 }).exit_code)
    assert.is_true(box:execute("kill -9 $PPID; sleep 900 & sleep 901", { timeout = 0.5 }).timed_out)
    assert.equal(0, commands.sleepers(box, "90%d"))
  end)

  support.in_sandbox("reconnects after a command kills everything", { options = { lifeline = false } }, function(box)
    for _ = 1, 2 do
      box:execute("kill -9 -1")
      assert.equal("usable\n", output(box, "echo usable"))
    end
  end)

  local slots = traits.has("own_pids_limit") and 64 or 512
  support.in_sandbox("works while its process table is full", { spec = { pids_limit = slots } }, function(box)
    local full
    local filler <close> = commands.start(box, { "python3", "-c", FILL, tostring(slots) }, {
      on_output = function()
        full = true
      end,
    })
    support.eventually(function()
      return full
    end)
    assert.is_true(commands.fails("too_many_processes", box:execute("true")).retryable)
    support.must(box:write("note", "written\n"))
    assert.equal("written\n", support.must(box:read("note")).content)
    assert.is_true(support.must(box:kill_all()).killed > slots - 14)
    assert.equal(9, filler:wait().signal)
    assert.equal("written\n", output(box, "cat note"))
  end)

  local wreckable = { spec = { image = support.BUSYBOX }, channels = support.BOTH_CHANNELS }
  support.in_sandbox("outlives a command that wrecks its surroundings", wreckable, function(box)
    output(box, "cd /; rm -r /workspace /tmp /etc/passwd; umask 777; exec >&- 2>&- <&-")
    assert.equal("/workspace\nin", output(box, "pwd; cat", { stdin = "in" }))
    if box.channel == "plain" then return end
    output(box, "rm -r /bin")
    assert.equal(127, box:execute("true").exit_code)
    support.must(box:write("note", "written"))
    assert.equal("written", support.must(box:read("note")).content)
  end)
end)
