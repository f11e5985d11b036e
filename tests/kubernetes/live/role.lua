-- The Role in docs/kubernetes.md is enough for all that moonpit does, and grants nothing that it does not use.
local cluster = require "tests.kubernetes.live.cluster"
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local must = support.must

local VERBS = { POST = "create", PATCH = "patch", DELETE = "delete" }

--- Notes each request of a client as "VERB RESOURCE".
local function record(api, used)
  local call, stream = api.call, api.stream
  function api.call(_, method, path, options)
    local resource, name = path:match("/namespaces/[^/]+/([^/]+)/?(.*)")
    local reading = name ~= "" and "get" or options.query.watch and "watch" or "list"
    used[(VERBS[method] or reading) .. " " .. resource] = true
    return call(api, method, path, options)
  end
  function api.stream(_, pod, action, ...)
    used["get pods/" .. action], used["create pods/" .. action] = true, true -- from 1.35 on, a cluster asks for both
    return stream(api, pod, action, ...)
  end
end

support.it("the documented Role has just what is needed", function()
  local space <close> = cluster.namespace()
  local folder <close> = support.scratch()
  space:create(cluster.ROLE)
  local options = { kubeconfig = space:kubeconfig_for("moonpit") }
  local client <close>, used = space:connect(options), {}
  local provisioner = moonpit.provisioner(client)
  support.eventually(function() -- the binding takes a moment
    return provisioner:list()
  end)
  record(client.backend.api, used)

  local box <close> = must(moonpit.sandbox(must(provisioner:get_or_create { image = support.BUSYBOX, name = "a" })))
  commands.output(box, "echo saved >note")
  must(box:snapshot(folder.path .. "/s.tar"))
  must(provisioner:delete(box.container))
  local resumed <close> = must(moonpit.resume(client, must(box:state())))
  assert.equal("saved\n", commands.output(resumed, "cat note"))
  assert.same({}, provisioner:prune())
  must(provisioner:delete(resumed.container))
  client.backend.start_timeout = 0.001
  support.fails("TimeoutError", moonpit.managed(client, cluster.SPEC))

  local granted = {}
  for _, rule in ipairs(space:get("role moonpit").rules) do
    for _, resource in ipairs(rule.resources) do
      for _, verb in ipairs(rule.verbs) do
        granted[verb .. " " .. resource] = true
      end
    end
  end
  assert.same(tables.keys(granted), tables.keys(used))
end)
