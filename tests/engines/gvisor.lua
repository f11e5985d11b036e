-- A smoke test under gVisor, whose kernel is another program than Linux. It needs an engine that has the runtime
-- runsc, so only `make test-engines` runs it.
local commands = require "tests.support.commands"
local files = require "tests.support.files"
local moonpit = require "moonpit"
local origin = require "tests.support.origin"
local ports = require "tests.support.ports"
local snapshots = require "tests.support.snapshots"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local must, output = support.must, commands.output

local function under_gvisor(name, setting, body)
  support.in_sandbox(name, tables.merge(setting, { spec = tables.merge(setting.spec, { runtime = "runsc" }) }), body)
end

describe("gVisor", function()
  under_gvisor("runs commands", { channels = support.BOTH_CHANNELS }, function(box)
    assert.matches("gVisor", output(box, "dmesg"))
    local result = box:execute("cat; echo bad >&2; exit 3", { stdin = "typed", split = true })
    assert.same({ "typed", "bad\n", 3 }, { result.stdout, result.stderr, result.exit_code })
  end)

  under_gvisor("ends a command's whole tree at its timeout", {}, function(box)
    output(box, "sleep 800 &")
    assert.is_true(box:execute("setsid sleep 901 & sleep 902", { timeout = 1 }).timed_out)
    commands.await_sleepers(box, "90%d", 0)
    commands.await_sleepers(box, "800", 1)
    assert.same({ killed = 1 }, box:kill_all())
  end)

  under_gvisor("serves the file tools, confined", { options = { confine = true } }, function(box)
    must(box:write("a/b.txt", "one\n"))
    must(box:edit("a/b.txt", "one", "two"))
    assert.equal("two\n", must(box:read("a/b.txt")).content)
    assert.equal("two\n", output(box, "ln -s /etc out; cat a/b.txt"))
    assert.equal(1, #must(box:grep("two")).matches)
    support.fails("permission_denied", box:read("out/passwd"))
  end)

  under_gvisor("moves a tree both ways, and restores a snapshot", {}, function(box)
    local folder <close> = support.scratch()
    files.on_host(folder.path, "mkdir -p in/a && head -c 3000000 /dev/urandom >in/a/big && ln -s a/big in/link")
    must(box:upload(folder.path .. "/in", "tree"))
    must(box:download("tree", folder.path .. "/out"))
    assert.equal("", files.on_host(folder.path, "diff -r --no-dereference in out"))

    local before = snapshots.listing(box)
    must(box:snapshot(folder.path .. "/snapshot.tar"))
    output(box, "rm tree/a/big; touch extra")
    must(box:restore(folder.path .. "/snapshot.tar"))
    assert.equal(before, snapshots.listing(box))
  end)

  under_gvisor("gives a process a terminal, and exposes a port", {}, function(box)
    local process = must(box:spawn("test -t 0 && echo terminal", { tty = true }))
    must(process:wait(30))
    assert.equal("terminal\n", must(process:read()).output)
    ports.serve(box)
    assert.equal(200, (ports.get(must(box:expose(8000)))))
  end)

  under_gvisor("loses the whole sandbox when memory runs out", { spec = { mem_limit = "192m" } }, function(box)
    commands.fails("SandboxGoneError", box:execute("python3 -c 'x = b\"x\" * (1 << 30)'"))
  end)

  support.it("reaches what egress allows, and nothing else", function()
    local server <close> = origin.start()
    local client <close> = support.connect()
    local box <close> = must(moonpit.managed(client, tables.merge(origin.spec(server), { runtime = "runsc" })))
    assert.equal("hello", origin.curl(box, server.url .. "/hello"))
    assert.matches("may not reach", origin.curl(box, "http://other.test/"))
  end)
end)
