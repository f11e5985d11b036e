local json = require "moonpit.base.json"
local lfs = require "lfs"
local moonpit = require "moonpit"
local owned = require "tests.support.owned"
local support = require "tests.support"
local traits = require "tests.support.traits"

local function output(box, command)
  local result = box:execute(command)
  assert.equal(0, result.exit_code, result.output)
  return (result.output:gsub("\n$", ""))
end

local function status(box, name)
  return output(box, "cat /proc/self/status"):match("\n" .. name .. ":%s*(%x+)")
end

--- A number from a file of cgroups v1, or else of v2.
local function limit(box, old, new)
  return tonumber(output(box, ("cd /sys/fs/cgroup; cat %s 2>/dev/null || cat %s"):format(old, new)):match("^%S+"))
end

describe("a spec's fields", function()
  support.in_sandbox("are hardened by default", { channels = support.BOTH_CHANNELS }, function(box, client)
    assert.matches("^moonpit%-" .. ("%x"):rep(12) .. "$", box.container.name)
    assert.equal(box.container.id:sub(1, 12), box.id)
    assert.same({ ("0"):rep(16), ("0"):rep(16) }, { status(box, "CapEff"), status(box, "CapBnd") })
    assert.equal("1", status(box, "NoNewPrivs"))
    assert.equal("/workspace", output(box, "pwd"))
    assert.equal("lo", output(box, "sed -n 's/^ *\\([^ ]*\\):.*/\\1/p' /proc/net/dev"))
    assert.matches("localhost", output(box, "getent hosts localhost"))
    assert.equal(2 << 30, limit(box, "memory/memory.limit_in_bytes", "memory.max"))
    assert.equal(2 << 30, box.container.state.details.HostConfig.MemorySwap)
    assert.equal(math.min(2, client.backend:info().NCPU) * 100000, limit(box, "cpu/cpu.cfs_quota_us", "cpu.max"))
    assert.equal(512, limit(box, "pids/pids.max", "pids.max"))
    assert.equal("3600", box.container.labels["moonpit.lifetime"])
  end)

  local spec = {
    mem_limit = "128MiB",
    cpus = 0.25,
    pids_limit = 77,
    cap_add = { "CHOWN", "cap_kill" },
    env = { GREETING = "a=b é\n." },
    user = "1000:1001",
    read_only = true,
    working_dir = "/work",
    tmpfs = { "/work", ["/small"] = "size=1m,noexec" },
    shm_size = "3m",
    runtime = "runc",
    devices = { "/dev/zero:/dev/nothing:r" },
    labels = { team = "🌙", ["created-by"] = "me", ["moonpit.format"] = "9", ["moonpit.helper"] = "1" },
  }
  support.in_sandbox("are in force when set", { spec = spec }, function(box)
    assert.equal(128 << 20, limit(box, "memory/memory.limit_in_bytes", "memory.max"))
    assert.equal(25000, limit(box, "cpu/cpu.cfs_quota_us", "cpu.max"))
    assert.equal(77, limit(box, "pids/pids.max", "pids.max"))
    assert.equal(0x21, tonumber(status(box, "CapBnd"), 16))
    assert.equal("a=b é\n. 1000:1001", output(box, 'echo "$GREETING" $(id -u):$(id -g)'))
    assert.matches("Read%-only", box:execute("touch /x").output)
    assert.equal(traits.has("read_only_tmp") and 1 or 0, box:execute("touch /tmp/x").exit_code)
    assert.equal("1000:1001", output(box, "cp /bin/true . && ./true && stat -c %u:%g ."))
    assert.equal(126, box:execute("cp /bin/true /small && /small/true").exit_code)
    assert.equal("65536 1024 3072", output(box, "echo $(df -k --output=size /work /small /dev/shm | tail -n 3)"))
    assert.equal("\0\0", output(box, "head -c 2 /dev/nothing"))
    local labels = box.container.labels
    assert.same(
      { "🌙", "agent-container-sandbox", "1" },
      { labels.team, labels["created-by"], labels["moonpit.format"] }
    )
    assert.is_nil(labels["moonpit.helper"])
  end)

  local loose = { no_new_privileges = false, cap_drop_all = false, seccomp = "unconfined" }
  loose.mem_limit, loose.cpus, loose.pids_limit, loose.max_lifetime_seconds = false, false, false, false
  support.in_sandbox("remove a limit when false", { spec = loose }, function(box)
    local config = box.container.state.details.HostConfig
    assert.same({ 0, 0 }, { config.Memory, config.NanoCpus })
    assert.is_nil(limit(box, "pids/pids.max", "pids.max"))
    assert.not_equal(0, tonumber(status(box, "CapEff"), 16))
    assert.equal("none", box.container.labels["moonpit.lifetime"])
    assert.same({ "seccomp=unconfined" }, config.SecurityOpt)
  end)

  support.it("reach the create request where this machine cannot honour them", function()
    local sent
    local function create(_, request)
      sent = request.body.HostConfig
      return nil, "seen"
    end
    local client <close> = support.connect { policy = { create = create } }
    local function config(changes)
      support.fails("PolicyError", moonpit.managed(client, moonpit.spec({ image = support.EMPTY }, changes)))
      return sent
    end
    assert.same({ { Count = -1, Capabilities = { { "gpu" } } } }, config({ gpus = "all" }).DeviceRequests)
    assert.equal(2, config({ gpus = 2 }).DeviceRequests[1].Count)
    assert.same({ "0", "3" }, config({ gpus = { "0", "3" } }).DeviceRequests[1].DeviceIDs)
    assert.equal("bridge", config({ network_mode = "bridge" }).NetworkMode)
    assert.is_nil(config({ network_mode = false }).NetworkMode)
    assert.equal(-1, config({ pids_limit = false }).PidsLimit)
  end)

  support.it("mount host folders, re-owning none, and take a seccomp profile", function()
    local folder <close> = support.scratch()
    local client <close> = support.connect()
    local open, shut, profile = folder.path .. "/open", folder.path .. "/a:b", folder.path .. "/profile.json"
    support.shell(("mkdir -m 777 %s %s"):format(open, shut))
    local rule = { names = { "mkdir", "mkdirat" }, action = "SCMP_ACT_ERRNO" }
    support.write_file(profile, "\u{FEFF}" .. json.encode { defaultAction = "SCMP_ACT_ALLOW", syscalls = { rule } })
    local volumes = { [open] = { bind = "/workspace" }, [shut] = { bind = "/in", mode = "ro" } }
    local fields = { image = support.BUSYBOX, volumes = volumes, user = 1000, seccomp = profile }
    local box <close> = support.must(moonpit.managed(client, fields))
    output(box, "echo hello >note")
    assert.equal("hello\n", support.read_file(open .. "/note"))
    assert.equal(lfs.attributes(folder.path, "uid"), lfs.attributes(open, "uid"))
    assert.matches("Read%-only", box:execute("touch /in/x").output)
    assert.matches("not permitted", box:execute("mkdir d").output)
    support.write_file(profile, "not JSON")
    support.fails("bad_profile", moonpit.managed(client, fields))
  end)

  support.it("never fall back to another runtime", function()
    local client <close> = support.connect()
    local box <close>, err = moonpit.managed(client, { image = support.BUSYBOX, runtime = "absent" })
    support.fails(traits.has("runtime_choice") and "EngineError" or "UnsupportedError", box, err)
    assert.matches("absent", err.message)
  end)

  support.it("make a missing working directory for the user, and leave one that exists", function()
    local client <close> = support.connect()
    for folder, owner in pairs { ["/srv/new/é"] = "65534:65534", ["/tmp"] = "0:0" } do
      local fields = { image = support.BUSYBOX, user = "nobody", working_dir = folder }
      local box <close> = support.must(moonpit.managed(client, fields))
      assert.equal(folder .. " " .. owner, output(box, "echo $PWD $(stat -c %u:%g .)"))
    end
    support.fails("unknown_user", moonpit.managed(client, { image = support.BUSYBOX, user = "stranger" }))
  end)

  support.it("clamp cpus to the engine's count, and keep the asked value in the fingerprint", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local provisioner, fields = moonpit.provisioner(client), { image = support.EMPTY, name = own.name, cpus = 4000 }
    local container = support.must(provisioner:get_or_create(fields))
    local clamped = traits.has("clamped_cpus")
    assert.equal((clamped and client.backend:info().NCPU or 4000) * 1e9, container.state.details.HostConfig.NanoCpus)
    assert.equal(clamped, table.concat(client.logged):find("cpus = 4000 is more than") ~= nil)
    assert.equal(provisioner:fingerprint(fields), container.labels["agent-container-sandbox.spec-fingerprint"])
    assert.equal(container.id, support.must(provisioner:get_or_create(fields)).id)
  end)

  support.it("end the container with its lifetime, however busy it is", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local fields = { image = support.BUSYBOX, name = own.name, max_lifetime_seconds = 4 }
    local container = support.must(moonpit.provisioner(client):provision(fields))
    local box <close> = support.must(moonpit.sandbox(container))
    local err = support.fails("SandboxGoneError", nil, box:execute("while :; do echo .; sleep 0.1; done").error)
    assert.matches("lifetime", err.message)
    assert.equal("exited", container:reload().status)
    assert.equal("running", container:start().status)
  end)
end)
