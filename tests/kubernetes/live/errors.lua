-- What a cluster can refuse or do to a pod, each as a typed error that leaves no pod behind.
local cluster = require "tests.kubernetes.live.cluster"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local must, fails, SPEC = support.must, support.fails, cluster.SPEC

local function refusal(expected, options, changes)
  local client <close> = support.connect(options)
  return fails(expected, moonpit.managed(client, tables.merge(SPEC, changes)))
end

describe("a pod that cannot start", function()
  for _, pull in ipairs { "never", "missing" } do
    support.it("has no image, with pull = " .. pull, function()
      local image = "127.0.0.1:1/moonpit-test/absent"
      assert.equal(image, refusal("DockerImageNotFound", {}, { image = image, pull = pull }).image)
    end)
  end

  support.it("has no node", function()
    local function too_large(pod)
      pod.spec.containers[1].resources = { requests = { cpu = "100000" } }
    end
    local err = refusal("unschedulable", cluster.adjusting(too_large, { schedule_timeout = 6 }))
    assert.matches("Insufficient cpu", err.message)
    assert.is_true(err.retryable)
  end)

  support.it("has a node that never answers, and can still be deleted", function()
    local function misplaced(pod)
      pod.spec.nodeName = "silent"
    end
    assert.matches("node silent", refusal("node_lost", cluster.adjusting(misplaced, { schedule_timeout = 1 })).message)

    local client <close> = support.connect()
    local name = support.unique("moonpit-test")
    local run = "kubectl run %s --image a --overrides '%s'"
    assert.equal(0, select(2, support.shell(run:format(name, '{"spec":{"nodeName":"silent"}}'))))
    local provisioner = moonpit.provisioner(client)
    must(provisioner:delete(must(provisioner:find(name))))
    fails("NotFoundError", provisioner:find(name))
  end)

  support.it("has a volume that never comes, which only an event tells", function()
    local function lacking(pod)
      table.insert(pod.spec.volumes, { name = "extra", configMap = { name = "no-such-map" } })
      table.insert(pod.spec.containers[1].volumeMounts, { name = "extra", mountPath = "/extra" })
    end
    local err = refusal("TimeoutError", cluster.adjusting(lacking, { start_timeout = 12 }))
    assert.matches("no-such-map", err.message, 1, true)
  end)

  support.it("has a program that does not run", function()
    local function broken(pod)
      pod.spec.containers[1].command = { "/absent" }
    end
    assert.matches("/absent", refusal("start_failed", cluster.adjusting(broken)).message)
  end)

  support.it("is not admitted", function()
    assert.matches('RuntimeClass "absent"', refusal("not_admitted", {}, { runtime = "absent" }).message)
    local function misspelt(pod)
      pod.spec.containers[1].securityContext.readOnlyRootFileSystem = true
    end
    assert.matches("readOnlyRootFileSystem", refusal("EngineError", cluster.adjusting(misspelt)).message)
    refusal("no_namespace", { namespace = support.unique("absent") })
  end)

  support.it("is over a quota, for which racing starts take turns", function()
    local space <close> = cluster.namespace()
    space:kubectl("create quota few --hard pods=2")
    space:kubectl("wait quota/few --for 'jsonpath={.status.hard.pods}=2' --timeout=60s")
    local client <close> = space:connect()
    local starts, codes = {}, {}
    for index = 1, 3 do
      starts[index] = moonpit.task(function()
        local box, err = moonpit.managed(client, SPEC)
        table.insert(codes, box and "started" or err.code)
      end)
    end
    must(moonpit.wait_all(starts))
    table.sort(codes)
    assert.same({ "quota_exceeded", "started", "started" }, codes)
  end)

  support.it("lacks a permission, or credentials", function()
    local space <close> = cluster.namespace()
    local stranger = { kubeconfig = space:kubeconfig_for(), namespace = space.name }
    assert.matches('cannot list resource "networkpolicies".*Role', refusal("forbidden", stranger).message)
    space:kubectl("create role no-streams --verb get,list,watch,create,delete --resource pods,configmaps,netpol")
    stranger.kubeconfig = space:kubeconfig_for("no-streams")
    support.eventually(function() -- the binding takes a moment
      return refusal("forbidden", stranger).message:find("pods/attach", 1, true)
    end)

    support.write_file(stranger.kubeconfig, (support.read_file(stranger.kubeconfig):gsub('"token":"', "%0x")))
    assert.not_matches("eyJ", fails("unauthorized", moonpit.connect(stranger)).message)
  end)
end)

describe("an evicted pod", function()
  support.it("fails the call in flight and the next, and says so", function()
    local space <close> = cluster.namespace()
    local client <close> = space:connect()
    local box <close> = must(moonpit.managed(client, SPEC))
    local busy <close>, name = cluster.keep_busy(box), box.container.name
    space:kubectl(("patch pod %s -p '%s'"):format(name, '{"metadata":{"finalizers":["moonpit.test/linger"]}}'))
    local _ <close> = tables.guard(function()
      space:kubectl(("patch pod %s -p '%s'"):format(name, '{"metadata":{"finalizers":null}}'))
    end)
    space:create(
      { apiVersion = "policy/v1", kind = "Eviction", metadata = { name = name } },
      "pods/" .. name .. "/eviction"
    )
    assert.is_true(fails("evicted", nil, busy:wait(60).error):is("SandboxGoneError"))
    fails("evicted", box:read("a"))
  end)
end)

describe("a cluster's guarantees", function()
  support.it("are not assumed", function()
    local silent = { enforces = {} }
    local err = refusal("not_enforced", silent)
    assert.same({ "network_mode", "pids_limit" }, err.fields)
    assert.matches('"network_policy,pod_pids_limit=512".*network_mode = "bridge" and pids_limit = false', err.message)
    assert.same({ "network_mode" }, refusal("not_enforced", silent, { egress = {}, pids_limit = false }).fields)
    assert.same({ "pids_limit" }, refusal("not_enforced", { enforces = "network_policy,pod_pids_limit=513" }).fields)

    local client <close> = support.connect(silent)
    local box <close> =
      must(moonpit.managed(client, tables.merge(SPEC, { network_mode = "bridge", pids_limit = false })))
    assert.is_nil(box.container.labels["moonpit.network"])
  end)

  support.it("need a deny-all policy that nothing undoes, and a guest that is moonpit's", function()
    local space <close> = cluster.namespace()
    local here = { namespace = space.name }
    local function policy(name, selector, egress)
      local spec = { podSelector = selector, policyTypes = { "Egress" }, egress = egress }
      space:create {
        apiVersion = "networking.k8s.io/v1",
        kind = "NetworkPolicy",
        metadata = { name = name },
        spec = spec,
      }
    end
    policy("for-others", { matchExpressions = { { key = "moonpit.network", operator = "DoesNotExist" } } }, { {} })
    policy("for-a-team", { matchLabels = { team = "web" } }, { {} })
    assert.equal("for-a-team", refusal("network_open", here, { labels = { team = "web" } }).policy)

    local function unlabelled(pod)
      pod.metadata.labels = { team = "other" }
    end
    assert.equal("moonpit-no-network", refusal("network_open", cluster.adjusting(unlabelled, here)).policy)

    local map = "moonpit-" .. require("moonpit.base.guests").of("amd64").name
    space:kubectl(("create configmap %s --from-literal a=b"):format(map))
    refusal("guest_replaced", here)
    local deny_all = { podSelector = { matchLabels = { ["moonpit.network"] = "none" } } }
    deny_all.policyTypes = { "Ingress", "Egress" }
    assert.same(deny_all, space:get("networkpolicy moonpit-no-network").spec)

    space:kubectl([[patch networkpolicy moonpit-no-network -p '{"spec":{"policyTypes":["Ingress"]}}']])
    assert.equal("moonpit-no-network", refusal("network_open", here).policy)
  end)
end)
