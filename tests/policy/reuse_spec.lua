local moonpit = require "moonpit"
local outside = require "tests.support.outside"
local owned = require "tests.support.owned"
local support = require "tests.support"
local text = require "moonpit.base.text"
local traits = require "tests.support.traits"

local must, fails = support.must, support.fails

local FINGERPRINT = "agent-container-sandbox.spec-fingerprint"
local LIMITS = { memory = 2 << 30, cpus = 1, pids = 512 }
local PYTHON_TEXT = '{"cap_add":[],"cap_drop_all":true,"cpus":%s,"image":"moonpit-test/busybox","labels":{},'
  .. '"max_lifetime_seconds":3600,"mem_limit":"2g","network_mode":"none","no_new_privileges":true,"pids_limit":512,'
  .. '"volumes":{},"working_dir":"/workspace"}'

-- Containers with these labels are in use. Never edit this pair: add another for a new format.
local FORMAT_1_SPEC = { image = "moonpit-test/busybox", cpus = 1, env = { A = "é" }, user = 0, tmpfs = { "/t" } }
local FORMAT_1_LABELS = {
  ["created-by"] = "agent-container-sandbox",
  [FINGERPRINT] = "beb93782f15804b76b2a79e02f37605e644d10a8938432228c345b675afb4fdd",
  ["moonpit.format"] = "1",
  ["moonpit.lifetime"] = "3600",
  ["moonpit.fields"] = "cap_add=4f53cd,cap_drop_all=b5bea4,cpus=d0ff59,env=416d4d,"
    .. "image=59b57a,labels=44136f,max_lifetime_seconds=8b3404,mem_limit=54776a,"
    .. "network_mode=30a092,no_new_privileges=b5bea4,pids_limit=94f860,tmpfs=16b309,"
    .. "user=5feceb,volumes=44136f,working_dir=4384b4",
}

local function spec_for(name, changes)
  return moonpit.spec({ image = support.BUSYBOX, name = name, cpus = 1 }, changes)
end

local function refused(reason, provisioner, spec)
  local err = fails("SpecMismatchError", provisioner:get_or_create(spec))
  assert.same({ reason, spec.name, "running" }, { err.reason, err.name, must(err.container:reload()).status })
  assert.is_true(err:is("ContainerReuseError"))
  return err.fields
end

describe("get_or_create", function()
  for _, cpus in ipairs { "1.0", "1" } do
    support.it("adopts the Python package's container, with cpus = " .. cpus, function()
      local client <close> = support.connect()
      local own <close> = owned.name(client)
      local labels =
        { ["created-by"] = "agent-container-sandbox", [FINGERPRINT] = text.sha256(PYTHON_TEXT:format(cpus)) }
      local theirs, provisioner = owned.foreign(client, own.name, labels, LIMITS), moonpit.provisioner(client)
      local container = must(provisioner:get_or_create(spec_for(own.name)))
      assert.equal(theirs.id, container.id)
      local box <close> = must(moonpit.sandbox(container))
      assert.equal("/\n", box:execute("pwd").output)
      assert.is_nil(refused("different_spec", provisioner, spec_for(own.name, { cpus = 1.5 })))
    end)
  end

  support.it("adopts a container with the labels of format 1", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local theirs, provisioner = owned.foreign(client, own.name, FORMAT_1_LABELS, LIMITS), moonpit.provisioner(client)
    local spec = moonpit.spec(FORMAT_1_SPEC, { name = own.name })
    assert.equal(theirs.id, must(provisioner:get_or_create(spec)).id)
    assert.same({ "user" }, refused("different_spec", provisioner, moonpit.spec(spec, { user = 1 })))
  end)

  for reason, labels in pairs {
    not_created_by_library = { ["created-by"] = "another" },
    no_fingerprint = { ["created-by"] = "agent-container-sandbox" },
  } do
    support.it("refuses with " .. reason, function()
      local client <close> = support.connect()
      local own <close> = owned.name(client)
      owned.foreign(client, own.name, labels)
      refused(reason, moonpit.provisioner(client), spec_for(own.name))
    end)
  end

  support.behaves("checks identity, then state, and a refusal changes nothing", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), spec_for(own.name)
    local other = spec_for(own.name, { mem_limit = "1g", env = { TOKEN = "secret" } })
    local container = must(provisioner:get_or_create(spec))
    assert.equal(container.id, must(provisioner:get_or_create(spec)).id)
    assert.same({ "env", "mem_limit" }, refused("different_spec", provisioner, other))
    local function refused_while(status)
      fails("SpecMismatchError", provisioner:get_or_create(other))
      assert.equal(status, fails("ContainerNotRunningError", provisioner:get_or_create(spec)).status)
      assert.equal(status, must(container:reload()).status)
    end
    if traits.has("restarts") then
      must(container:pause())
      refused_while("paused")
      must(container:unpause())
      fails("SpecMismatchError", provisioner:get_or_create(other))
    end
    outside.stop(client, container.id)
    refused_while("exited")
  end)

  support.needing("live_updates").it("notices limits that were changed on the live container", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), spec_for(own.name)
    local container = must(provisioner:get_or_create(spec))
    outside.resize(client, container.id, { pids = 9000, memory = 1 << 30, cpus = 0.5 })
    local changed = { "cpus", "mem_limit", traits.only("own_pids_limit", "pids_limit") }
    assert.same(changed, refused("drifted", provisioner, spec))
  end)

  support.needing("image_store").it("notices a tag that now means another image", function()
    local client <close> = support.connect()
    local api, tag = client.backend.api, support.unique("moonpit-test/moving")
    local _ <close> = require("moonpit.base.tables").guard(function()
      api:call("DELETE", "/images/" .. tag)
    end)
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), spec_for(own.name, { image = tag })
    api:call("POST", "/images/" .. support.BUSYBOX .. "/tag", { query = { repo = tag } })
    must(provisioner:get_or_create(spec))
    api:call("POST", "/images/" .. support.EMPTY .. "/tag", { query = { repo = tag } })
    assert.same({ "image" }, refused("image_changed", provisioner, spec))
  end)

  support.it("carries out a hook's start and replace", function()
    local function reuse(proceed, request)
      local verdict, err = proceed(request)
      return verdict or err:is("SpecMismatchError") and "replace" or "start"
    end
    local client <close> = support.connect { policy = { reuse = reuse } }
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), spec_for(own.name)
    local first = must(provisioner:get_or_create(spec))
    for _, action in ipairs(traits.has("restarts") and { "stop", "pause" } or {}) do
      must(first[action](first))
      local again = must(provisioner:get_or_create(spec))
      assert.same({ first.id, "running" }, { again.id, again.status })
    end
    assert.not_equal(first.id, must(provisioner:get_or_create(spec_for(own.name, { cpus = 0.5 }))).id)
    fails("NotFoundError", first:reload())
  end)
end)
