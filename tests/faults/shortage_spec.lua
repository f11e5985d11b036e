local Calls = require "tests.faults.rig.calls"
local Engine = require "tests.faults.rig.engine"
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local support = require "tests.support"

describe("a shortage", function()
  local engine = Engine.for_block()

  local function it(name, body)
    support.it(name, function()
      local scratch <close> = support.scratch()
      body(scratch.path)
      engine:assert_clean()
    end)
  end

  it("of space in the sandbox is no_space, and keeps what was there", function(folder)
    local client <close> = engine:connect()
    local box <close> = Engine.open(client, { tmpfs = { ["/workspace"] = "size=512k" } })
    local calls = Calls.new(box, folder, 20000)
    support.must(box:write("other", calls.old))
    support.fails("no_space", calls:make("upload"))
    support.fails("no_space", box:edit("note", "old", "much longer", { replace_all = true }))
    support.fails("no_space", box:write("note", calls.new:rep(2)))
    assert.equal(calls.old, commands.output(box, "cat note", { max_output_size = false }))
    support.must(box:delete("other"))
    calls:audit("upload", (support.must(calls:make("upload"))))
  end)

  it("of space on the host is no_space, and keeps what was there", function(folder)
    local mount = support.quote('mount -t tmpfs -o size=1m tmpfs "$TMPDIR" && exec $*')
    local unshare = support.shell("id -u") == "0\n" and "unshare --mount" or "unshare --map-root-user --mount"
    local output = engine:try(("TMPDIR=%s %s sh -c %s sh"):format(folder, unshare, mount), "fill_host", folder)
    assert.equal((("file@tree@plain@snapshot@"):gsub("@", "\tno_space\ttrue\tunchanged\n")), output)
  end)

  it("of descriptors on the host is an error that says so", function(folder)
    local output = engine:try("ulimit -n 64;", "starve_descriptors", folder)
    for _, name in ipairs { "connect", "managed", "upload", "download", "sandbox", "expose", "snapshot" } do
      assert.matches(name .. " with 0: ", output)
    end
    for line in output:gmatch("[^\n]+") do
      assert.matches("descriptor", line)
    end
  end)

  it("of descriptors in the guest is an error that says so", function(folder)
    local client <close> = engine:connect()
    local box <close> = Engine.open(client, nil, { lifeline = true })
    local calls, guest = Calls.new(box, folder, 30), box.container.state.details.State.Pid
    local failures = 0
    local function allow(count)
      engine:shell(("prlimit --pid %d --nofile=%d:"):format(guest, count))
    end
    for _, name in ipairs(Calls.NAMES) do
      for limit = 8, 40 do
        allow(limit)
        local result, err = calls:make(name)
        allow(1024)
        calls:audit(name, result)
        assert.is_true(limit < 40, name)
        if result then break end
        assert.is_true(moonpit.errors.is(err))
        assert.matches("descriptor", err.message)
        failures = failures + 1
      end
    end
    assert.is_true(failures > 0)
  end)

  it("of Lua's memory is out_of_memory, and the next call works", function(folder)
    local library = folder .. "/allocator.so"
    engine:shell("cc -shared -fPIC $(pkg-config --cflags lua5.4) tests/faults/rig/failing_allocator.c -o " .. library)
    support.write_file(folder .. "/leaks", "leak:strbuf_\n") -- lua-cjson drops its buffer when Lua raises
    local lenient = ("LSAN_OPTIONS=print_suppressions=0:suppressions=%s/leaks"):format(folder)
    local plans = { "connect find task pool execute write download" }
    if Engine.EXHAUSTIVE then
      local others = " connect find reload task pool expect read ls glob grep diff snapshot restore"
      plans = { table.concat(Calls.NAMES, " ") .. others, "managed", "sandbox", "close", "acquire", "resume", "fork" }
    end
    local stride = Engine.EXHAUSTIVE and 1 or 7
    for _, names in ipairs(plans) do
      local output = engine:try(lenient, "starve_memory", library, stride, names)
      for name in names:gmatch("%S+") do
        assert.matches(name .. "\t[1-9]", output)
      end
    end
  end)
end)
