-- What only a pod does. The behaviour suite has all that it shares with a container.
local Daemon = require "tests.support.daemon"
local Api = require "moonpit.kubernetes.api"
local cluster = require "tests.kubernetes.live.cluster"
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local owned = require "tests.support.owned"
local program = require "tests.support.program"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local must, fails, output, SPEC = support.must, support.fails, commands.output, cluster.SPEC

-- Bounded: the node's limit is all that stops it sooner.
local FORK = [[
import os, time
for count in range(2000):
    try:
        if os.fork() == 0:
            os.execvp("sleep", ["sleep", "600"])
    except OSError:
        break
print(count)
]]

describe("a pod", function()
  support.it("passes the restricted standard, holds no token, and logs nothing of its work", function()
    local space <close> = cluster.namespace()
    space:kubectl(("label namespace %s pod-security.kubernetes.io/enforce=restricted"):format(space.name))
    local client <close> = space:connect()
    fails("not_admitted", moonpit.managed(client, SPEC))
    local env = { A = "$(HOME) $$ $(B)", B = "b" }
    local box <close> = must(moonpit.managed(client, tables.merge(SPEC, { user = 1000, env = env, read_only = true })))
    assert.equal(env.A, output(box, 'printf %s "$A"; test ! -e /var/run/secrets'))
    assert.same(env, client.backend:environment(box.container.state))
    assert.matches("^[HS]\n[.\n]*$", space:kubectl("logs " .. box.container.name))

    local pod = space:get("pod " .. box.container.name).spec
    local resources = { limits = { cpu = "2", memory = "2147483648" }, requests = { cpu = "10m", memory = "33554432" } }
    assert.same({ resources, 3900 }, { pod.containers[1].resources, pod.activeDeadlineSeconds })
    assert.is_true(space:get("configmap " .. pod.volumes[1].configMap.name).immutable)
  end)

  support.it("runs in the RuntimeClass that `runtime` names, under the pids limit that was stated", function()
    local space <close> = cluster.namespace()
    space:create {
      apiVersion = "node.k8s.io/v1",
      kind = "RuntimeClass",
      metadata = { name = space.name },
      handler = "runc",
    }
    local _ <close> = tables.guard(function()
      space:kubectl("delete runtimeclass " .. space.name)
    end)
    local client <close> = space:connect()
    local box <close> = must(moonpit.managed(client, { image = support.DEBIAN, runtime = space.name }))
    assert.equal(space.name, box.container.state.details.spec.runtimeClassName)
    assert.is_true(tonumber(output(box, { "python3", "-c", FORK })) < client.backend.enforced.pod_pids_limit)
  end)

  support.it("keeps a name and labels that Kubernetes would refuse, and notices a resize", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client, support.unique("My_Box") .. ("."):rep(200))
    local labels = { team = "web", ["a b"] = "🌙", long = ("x"):rep(64) }
    local provisioner, spec = moonpit.provisioner(client), tables.merge(SPEC, { name = own.name, labels = labels })
    local container = must(provisioner:get_or_create(spec))
    local found = must(provisioner:get_or_create(spec))
    assert.same({ container.id, own.name }, { found.id, found.name })
    assert.same(found.labels, tables.merge(found.labels, labels))
    local metadata = found.state.details.metadata
    assert.equal("web", metadata.labels.team)
    fails("NotFoundError", provisioner:find(metadata.name))

    local patch = '{"spec":{"containers":[{"name":"sandbox","resources":{"limits":{"cpu":"1"}}}]}}'
    assert.equal(
      0,
      select(2, support.shell(("kubectl patch pod %s --subresource resize -p '%s'"):format(metadata.name, patch)))
    )
    assert.same({ "cpus" }, fails("SpecMismatchError", provisioner:get_or_create(spec)).fields)
  end)

  support.it("is never mistaken for an earlier one of its name", function()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), tables.merge(SPEC, { name = own.name })
    local first = must(provisioner:provision(spec))
    must(provisioner:delete(first))
    local second = must(provisioner:provision(spec))
    fails("SandboxGoneError", moonpit.sandbox(first))
    must(provisioner:delete(first))
    assert.equal("running", must(second:reload()).status)
  end)

  support.it("offers exposed_ports on its own address", function()
    local client <close> = support.connect()
    local spec = tables.merge(SPEC, { network_mode = "bridge", exposed_ports = { 8000 } })
    spec.service = { command = "echo hello >page; httpd -f -p 8000", ready_port = 8000 }
    local box <close> = must(moonpit.managed(client, spec))
    local endpoint = must(box:endpoint(8000))
    assert.same({ box.container.state.details.status.podIP, 8000 }, { endpoint.host, endpoint.port })
    fails("port_not_published", box:endpoint(8001))
  end)

  support.it("gets its guest back after the ConfigMap was cleaned away", function()
    local space <close> = cluster.namespace()
    local client <close> = space:connect()
    client.backend.has_published = true
    local box <close> = must(moonpit.managed(client, SPEC))
    assert.equal("ok\n", output(box, "echo ok"))
  end)
end)

describe("moonpit gc", function()
  support.it("removes the pod of an owner that was killed, and one that has expired, page by page", function()
    local space <close> = cluster.namespace()
    local client <close> = space:connect()
    local provisioner = moonpit.provisioner(client)
    local source = "local box = assert(moonpit.managed(assert(moonpit.connect { namespace = %q }), "
      .. '{ image = %q, name = "orphan" })) print("ready") moonpit.sleep(600)'
    local owner <close> = Daemon.lua(source:format(space.name, SPEC.image))
    local brief = must(provisioner:provision(tables.merge(SPEC, { name = "brief", max_lifetime_seconds = 12 })))
    local _ <close> = must(moonpit.managed(client, tables.merge(SPEC, { name = "in-use" })))
    owner:await("ready\n")
    owner:kill()

    local page = Api.PAGE
    local _ <close> = tables.guard(function()
      Api.PAGE = page
    end)
    Api.PAGE = 2
    support.eventually(function()
      local due = must(provisioner:prune { dry_run = true })
      return #due == 2 and due[1].id == brief.id and due[1].reason == "expired" or moonpit.sleep(0.3) and false
    end)
    assert.equal(3, #must(provisioner:list()))
    local gc = "env -u MOONPIT_BACKEND moonpit gc --backend kubernetes --namespace " .. space.name
    assert.same({ "removed brief (expired)\nremoved orphan (abandoned)\n", "", 0 }, { program.run(".", gc) })
    assert.equal("pod/in-use\n", space:kubectl("get pods -o name"))
  end)
end)

describe("a resume", function()
  support.it("takes a snapshot from Docker to Kubernetes, and another back", function()
    local folder <close> = support.scratch()
    local docker <close> = support.connect { backend = "docker" }
    local client <close> = support.connect()
    local there <close> = owned.name(docker)
    local _ <close> = owned.name(client, there.name)
    local first = must(moonpit.managed(docker, tables.merge(SPEC, { name = there.name, user = 1000 })))
    output(first, "mkdir d; echo docker >d/note; chmod 700 d/note; ln -s d/note link")
    must(first:snapshot(folder.path .. "/1.tar.gz"))
    local state = must(first:state())
    must(first:close())

    local second <close> = must(moonpit.resume(client, state))
    assert.same(
      { "restored", "docker\n700 1000\n" },
      { second.resumed, output(second, "cat link; stat -c '%a %u' d/note") }
    )
    output(second, "echo kubernetes >>link")
    must(second:snapshot(folder.path .. "/2.tar.gz"))
    local third <close> = must(moonpit.resume(docker, must(second:state())))
    assert.equal("docker\nkubernetes\n", output(third, "cat link"))
  end)

  support.it("takes over from one that was killed half-way, whose pod nobody gets", function()
    local folder <close> = support.scratch()
    local client <close> = support.connect()
    local own <close> = owned.name(client)
    local first = must(moonpit.managed(client, tables.merge(SPEC, { name = own.name })))
    output(first, "echo saved >note")
    must(first:snapshot(folder.path .. "/s.tar"))
    local state = must(first:state())
    must(first:close())

    local source = [[require("moonpit.workspace.restore").apply = function() print("filling") moonpit.sleep(600) end
      moonpit.resume(assert(moonpit.connect()), %q)]]
    local stuck <close> = Daemon.lua(source:format(state))
    stuck:await("filling\n")
    assert.equal("created", must(moonpit.provisioner(client):find(own.name)).status)
    stuck:kill()
    local box <close> = must(moonpit.resume(client, state))
    assert.same({ "restored", "saved\n" }, { box.resumed, output(box, "cat note") })
  end)
end)
