local moonpit = require "moonpit"
local owned = require "tests.support.owned"
local policies = require "tests.support.policies"
local support = require "tests.support"

local changing, fails, must = policies.changing, support.fails, support.must

local SPEC = { image = support.DEBIAN }

describe("hooks", function()
  support.behaves("shape a container, for their own client alone", function()
    local policy = {
      defaults = function(proceed, request)
        local defaults = proceed(request)
        defaults.working_dir, defaults.mem_limit = "/by-default", "99m"
        return defaults
      end,
      admit = changing(function(request)
        moonpit.sleep(0.001)
        request.spec.env = { ADMITTED = request.spec.working_dir }
      end),
      fingerprint = function(_, request)
        return "for-" .. request.spec.mem_limit
      end,
      labels = function(proceed, request)
        local labels = proceed(request)
        labels.team = request.fingerprint
        return labels
      end,
      create = changing(function(request)
        request.body.Hostname = request.backend
      end),
    }
    local client <close>, other = support.connect { policy = policy }, support.connect()
    local box <close> = must(moonpit.managed(client, moonpit.spec(SPEC, { mem_limit = "256m" })))
    assert.equal("/by-default /by-default docker\n", box:execute("echo $PWD $ADMITTED $(uname -n)").output)
    assert.equal("for-256m", box.container.labels.team)
    assert.equal(64, #must(moonpit.provisioner(other):fingerprint(SPEC)))
  end)

  support.it("each stop a managed sandbox by refusing, and leave nothing behind", function()
    for name in ("defaults admit lifeline fingerprint labels create open"):gmatch("%S+") do
      local function refuse()
        return nil, "no"
      end
      local client <close> = support.connect { policy = { [name] = refuse } }
      assert.equal(name, fails("PolicyError", moonpit.managed(client, SPEC)).hook)
    end
  end)

  support.it("set limits at creation that are not drift, while others still are", function()
    local create = changing(function(request)
      request.body.HostConfig.PidsLimit = 77
    end)
    local client <close> = support.connect { policy = { create = create } }
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), moonpit.spec(SPEC, { name = own.name })
    local first = must(provisioner:get_or_create(spec))
    assert.equal(77, first.state.details.HostConfig.PidsLimit)
    assert.equal(first.id, must(provisioner:get_or_create(spec)).id)
    client.backend.api:call("POST", "/containers/" .. first.id .. "/update", { json = { NanoCpus = 500000000 } })
    assert.same({ "cpus" }, fails("SpecMismatchError", provisioner:get_or_create(spec)).fields)
  end)

  local working = {
    open = changing(function(request)
      request.user = "nobody"
    end),
    command = function(proceed, request)
      if request.command == "forbidden" then return nil, "not for " .. request.user end
      if request.command == "slow" then
        request.command, request.timeout = { "sleep", "30" }, 0.1
      end
      request.cwd, request.env.ADDED = "/etc", "yes"
      return proceed(request)
    end,
    error = function(_, request)
      return moonpit.errors.SandboxError(request.operation .. ": " .. request.error.message)
    end,
  }
  local setting = { policy = working, channels = support.BOTH_CHANNELS }
  support.in_sandbox("change the user, commands and errors", setting, function(box)
    assert.equal("65534 /etc yes\n", box:execute("echo $(id -u) $PWD $ADDED").output)
    assert.is_true(box:execute("slow").timed_out)
    assert.equal("execute: not for nobody", box:execute("forbidden").error.message)
    assert.matches("^read: ", select(2, box:read("missing")).message)
    assert.matches("^download_files: ", box:download_files({ "missing" })[1].error.message)
  end)

  support.behaves("for cleanup, errors and events are logged when they fail, and the default runs", function()
    local function broken()
      error("broken", 0)
    end
    local client <close> = support.connect { policy = { cleanup = broken, error = broken, event = broken } }
    local box = must(moonpit.managed(client, SPEC, { lifeline = false }))
    fails("file_not_found", box:read("missing"))
    must(box:close())
    assert.equal("removed", box.container.status)
    for _, name in ipairs { "cleanup", "error", "event" } do
      assert.matches(name .. " hook failed, so the default ran: broken", table.concat(client.logged))
    end
  end)

  support.behaves("may call moonpit, and observers hear of every call but their own", function()
    local box
    local heard, record = policies.recorder()
    local meddling = {
      command = function(proceed, request)
        request.command = must(box:read("script")).content
        return proceed(request)
      end,
      event = changing(function(event)
        if event.type == "finish" and box and not box.closed then must(box:stat(".")) end
      end),
      error = changing(function()
        fails("file_not_found", box:ls("missing"))
      end),
    }
    local client <close> = support.connect { policy = { { event = record }, meddling } }
    box = must(moonpit.managed(client, SPEC))
    must(box:write("script", "echo swapped"))
    assert.equal("swapped\n", box:execute("anything").output)
    fails("file_not_found", box:read("missing"))
    assert.equal("connect managed write stat read stat execute stat ls stat read stat", policies.finished(heard))
    assert.same({}, client.logged)
  end)

  support.it("are cancelled with their task", function()
    local stall, stalled
    local function stalling(name)
      return changing(function(request)
        if stall ~= (request.type or name) then return end
        stall, stalled = nil, true
        moonpit.sleep(600)
      end)
    end
    local policy = { path = stalling("path"), event = stalling("event"), error = stalling("error") }
    local client <close> = support.connect { policy = policy }
    local box <close> = must(moonpit.managed(client, SPEC))
    for place, written in pairs { start = false, path = false, finish = true, error = true } do
      stall, stalled = place, false
      local task = moonpit.task(function()
        box:write(place, "")
        box:read("missing")
        moonpit.sleep(600)
      end)
      support.eventually(function()
        return stalled
      end)
      task:cancel()
      fails("CancelledError", task:wait(20))
      assert.equal(written, box:stat(place) ~= nil, place)
    end
    assert.same({}, client.logged)
  end)

  support.it("cannot be cancelled out of removing a container", function()
    local task, container
    local event = changing(function(request)
      if request.operation ~= "close" then return end
      task:cancel()
      moonpit.sleep(0.001)
    end)
    local client <close> = support.connect { policy = { event = event } }
    task = moonpit.task(moonpit.with, client, SPEC, { lifeline = false }, function(box)
      container = box.container
    end)
    task:wait()
    assert.equal("removed", container.status)
  end)
end)
