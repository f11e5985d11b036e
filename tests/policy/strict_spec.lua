local Mock = require "tests.support.mock_engine"
local lfs = require "lfs"
local moonpit = require "moonpit"
local owned = require "tests.support.owned"
local policies = require "tests.support.policies"
local support = require "tests.support"

local changing, fails, must = policies.changing, support.fails, support.must

local SPEC = { image = support.DEBIAN }
local ROOTS = { "root", "toor", 0, "0", "00:1", "0:0", "1000", "1000:0", "1000:root", "4294967296:1", "-0:1" }

local function connect(mounts, inner)
  return support.connect { policy = { policies.load("strict", { images = { SPEC.image }, mounts = mounts }), inner } }
end

local function refused(words, ...)
  assert.matches("^the strict policy refuses: .*" .. words, fails("PolicyError", ...).message)
end

--- Admission alone, which creates nothing.
local function admit(client, changes)
  return moonpit.provisioner(client):fingerprint(moonpit.spec(SPEC, changes))
end

describe("the strict policy", function()
  support.behaves("gives a sandbox that works, but never as root", function()
    local client <close> = connect()
    local box <close> = must(moonpit.managed(client, SPEC))
    must(box:write("f", "text"))
    assert.equal("1000 1000 text\n", box:execute("echo $(id -u) $(id -G) $(cat f)").output)
    local mounts = box:execute("cat /proc/mounts").output
    assert.matches("^%S+ / %S+ ro,", mounts)
    assert.matches(" /tmp tmpfs %S*size=262144k", mounts)
    assert.matches(" /workspace tmpfs %S*size=262144k", mounts)
    assert.equal("7\n", box:execute("id -u", { user = "7:7" }).output)
    for _, user in ipairs(ROOTS) do
      refused("user must be", nil, box:execute("id", { user = user }).error)
      refused("user must be", box:read("f", { user = user }))
      refused("user must be", nil, box:upload_files({ { "f", "" } }, { user = user })[1].error)
      refused("user must be", moonpit.sandbox(box.container, { user = user }))
      refused("user must be", admit(client, { user = user }))
    end
    refused("plain channel", moonpit.sandbox(box.container, { channel = "plain" }))
  end)

  support.it("refuses each loosening, from a spec or from a hook below it", function()
    local client <close> = connect()
    for _, loose in ipairs {
      { "image", support.BUSYBOX },
      { "read_only", false },
      { "cap_add", { "SETUID" } },
      { "cap_drop_all", false },
      { "no_new_privileges", false },
      { "devices", { "/dev/null" } },
      { "gpus", "all" },
      { "runtime", "other" },
      { "network_mode", "bridge" },
      { "network_mode", false },
      { "seccomp", "unconfined" },
      { "seccomp", "/allow-all.json" },
      { "mem_limit", false },
      { "cpus", false },
      { "pids_limit", false },
      { "max_lifetime_seconds", false },
      { "tmpfs", { ["/tmp"] = "size=0" } },
      { "tmpfs", { ["/tmp"] = "size=1m,suid" } },
    } do
      local field, value = table.unpack(loose)
      refused(field, admit(client, { [field] = value }))
      local below <close> = connect(nil, {
        admit = changing(function(request)
          request.spec[field] = value
        end),
      })
      refused(field, admit(below))
    end
    must(admit(client, { seccomp = "builtin", tmpfs = { "/a", ["/b"] = "size=1m,noexec" }, devices = {} }))
  end)

  support.it("sees through a volume that is a host folder in disguise", function()
    local disguised = { Driver = "local", Options = { type = "none", o = "bind", device = "/nowhere/private" } }
    local mock <close> = Mock.start { { "GET /volumes/cache", { json = disguised } } }
    local policy = policies.load("strict", { images = { SPEC.image }, mounts = { cache = "rw" } })
    local client <close> = mock:connect { policy = policy }
    refused('leads to "/nowhere/private"', admit(client, { volumes = { cache = { bind = "/m" } } }))
  end)

  support.in_sandbox("refuses root from a hook below it", {
    policy = {
      policies.load("strict", { images = { SPEC.image } }),
      {
        command = changing(function(request)
          request.user = "root"
        end),
      },
    },
  }, function(box)
    refused("user must be", nil, box:execute("id").error)
  end)

  support.it("mounts only what is approved, as approved, and through no link", function()
    local scratch <close> = support.scratch()
    local data, out, link = scratch.path .. "/data", scratch.path .. "/out", scratch.path .. "/out/link"
    must(lfs.mkdir(data) and lfs.mkdir(out) and lfs.link(scratch.path, link, true))
    local client <close> = connect { [data] = "ro", [out] = "rw", [link] = "ro", cache = "rw" }
    local function mount(source, mode)
      return admit(client, { volumes = { [source] = { bind = "/m", mode = mode } } })
    end
    must(mount(data, "ro") and mount(out) and mount(out, "ro") and mount("cache"))
    refused("not approved", mount(data))
    refused("not approved", mount(out, "rw,rshared"))
    for _, source in ipairs { scratch.path, data .. "/..", data .. "2", out .. "/below", link, "other-volume" } do
      refused("not approved", mount(source, "ro"))
    end
    must(lfs.mkdir(data .. "/src"))
    support.write_file(data .. "/src/f", "shared")
    local spec = moonpit.spec(SPEC, { working_dir = "/m/src", volumes = { [data] = { bind = "/m", mode = "ro" } } })
    local box <close> = must(moonpit.managed(client, spec))
    assert.equal("shared", box:execute("cat f").output)
  end)

  support.it("opens and reuses only containers that it admitted", function()
    local lax <close>, client = support.connect(), connect()
    local own <close> = owned.name(lax)
    local provisioner, spec = moonpit.provisioner(client), moonpit.spec(SPEC, { name = own.name })
    local admitted = must(provisioner:get_or_create(spec))
    must(must(moonpit.sandbox(must(provisioner:get_or_create(spec)))):close())
    local other_rules <close> = connect { cache = "rw" }
    refused("not made under", moonpit.sandbox(must(moonpit.provisioner(other_rules):find(own.name))))
    must(provisioner:delete(admitted))

    must(moonpit.provisioner(lax):provision(moonpit.spec(spec, { labels = admitted.labels })))
    refused("not made under", moonpit.sandbox(must(provisioner:find(own.name))))
    fails("SpecMismatchError", provisioner:get_or_create(spec))
    local strict = "MOONPIT_STRICT_IMAGES=" .. SPEC.image .. " MOONPIT_POLICY=" .. policies.path("strict")
    assert.matches("not made under", (policies.program("exec --name " .. own.name .. " id", strict)))
  end)

  support.it("works in the program, set by variables", function()
    local scratch <close> = support.scratch()
    local exec = "exec --policy " .. policies.path("strict")
    local approved = ("MOONPIT_STRICT_IMAGES=a,%s MOONPIT_STRICT_MOUNTS=%s"):format(SPEC.image, scratch.path)
    local mount = (" -v %s:/m"):format(scratch.path)
    assert.same({ "1000\n", 0 }, { policies.program(exec .. mount .. ":ro id -u", approved) })
    for arguments, prefix in pairs { [" id"] = "", [" --user root id"] = approved, [mount .. " id"] = approved } do
      local output, code = policies.program(exec .. arguments, prefix)
      assert.matches("^moonpit: the strict policy refuses[^\n]*\n$", output)
      assert.equal(125, code)
    end
  end)
end)
