local Plugin = require "moonpit.kubernetes.config.plugin"
local core = require "moonpit.core"
local json = require "moonpit.base.json"
local kubeconfig = require "tests.support.kubeconfig"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local must, headers, refuses = support.must, kubeconfig.headers, kubeconfig.refuses
local V1 = "client.authentication.k8s.io/v1"

local function answer(status, version)
  return ("echo '%s'"):format(json.encode { apiVersion = version or V1, kind = "ExecCredential", status = status })
end

-- Its token is the number of the run.
local function counting(expiry)
  return (answer { token = "COUNT", expirationTimestamp = expiry }:gsub("COUNT", "'$(wc -l <runs)'"))
end

local GATE = "until [ -e open ]; do sleep 0.01; done; "

local function with_plugin(home, script, exec, cluster)
  home:write("runs", "")
  local path = home:write(".kube/bin/plugin", ("#!/bin/sh\ncd %s; echo >>runs\n%s\n"):format(home.path, script))
  support.shell("chmod +x " .. path)
  return home:with(cluster, { exec = tables.merge({ apiVersion = V1, command = "bin/plugin" }, exec) })
end

local function await_runs(home, count)
  support.eventually(function()
    return #support.read_file(home.path .. "/runs") == count
  end)
end

describe("a credential plugin", function()
  support.behaves("gets its arguments, its variables and, if it asks, the cluster", function()
    local home <close> = kubeconfig.home()
    local script = 'echo "$1|$2|$#|$HOME|$PATH" >seen; printenv KUBERNETES_EXEC_INFO >info; '
    local exec = { args = { "a b", 7, "" }, env = { { name = "HOME", value = "elsewhere" } } }
    assert.same({ "Authorization: Bearer 1" }, headers(must(with_plugin(home, script .. counting(), exec))))
    assert.equal(("a b|7|3|elsewhere|%s\n"):format(os.getenv("PATH")), support.read_file(home.path .. "/seen"))
    local info = { apiVersion = V1, kind = "ExecCredential", spec = { interactive = false } }
    assert.same(info, json.decode(support.read_file(home.path .. "/info")))

    local ca = core.to_base64(kubeconfig.CERT)
    local extensions =
      { { name = "client.authentication.k8s.io/exec", extension = { audience = "a" } }, { name = "x" } }
    info.apiVersion = V1 .. "beta1"
    info.spec.cluster = { server = kubeconfig.SERVER, ["certificate-authority-data"] = ca, config = { audience = "a" } }
    exec = { apiVersion = info.apiVersion, provideClusterInfo = true }
    script = script .. answer({ token = "t" }, info.apiVersion)
    headers(must(with_plugin(home, script, exec, { ["certificate-authority-data"] = ca, extensions = extensions })))
    assert.same(info, json.decode(support.read_file(home.path .. "/info")))
  end)

  support.it("runs when it is needed, and again after its expiry or a 401", function()
    local home <close> = kubeconfig.home()
    for expiry, second in pairs { [false] = 1, ["2999-01-01T00:00:00Z"] = 1, ["2001-01-01T00:00:00.5+01:00"] = 2 } do
      local cluster = must(with_plugin(home, counting(expiry or nil)))
      assert.equal("", support.read_file(home.path .. "/runs"))
      assert.same({ "Authorization: Bearer 1" }, headers(cluster))
      assert.same({ "Authorization: Bearer " .. second }, headers(cluster))
      assert.is_true(cluster:forget_credentials())
      assert.same({ "Authorization: Bearer " .. second + 1 }, headers(cluster))
    end
    local exec = { apiVersion = V1, command = "false" }
    assert.same({ "Authorization: Bearer own" }, headers(must(home:with({}, { token = "own", exec = exec }))))
  end)

  support.behaves("runs once for tasks that ask together, whether it succeeds or fails", function()
    for _, ending in ipairs { counting("2001-01-01T00:00:00Z"), "exit 3" } do
      local home <close> = kubeconfig.home()
      local cluster, tasks = must(with_plugin(home, GATE .. ending)), {}
      for index = 1, 5 do
        tasks[index] = moonpit.task(cluster.request, cluster)
      end
      await_runs(home, 1)
      home:write("open", "") -- which a blocked loop would never reach
      for _, task in ipairs(tasks) do
        if ending == "exit 3" then
          refuses("credentials", "exited with 3", task:wait())
        else
          assert.same({ "Authorization: Bearer 1" }, must(task:wait()).headers)
        end
      end
      assert.equal("\n", support.read_file(home.path .. "/runs"))
    end
  end)

  support.it("is run by another task if the first is cancelled", function()
    local home <close> = kubeconfig.home()
    local cluster = must(with_plugin(home, GATE .. counting()))
    local first, second = moonpit.task(cluster.request, cluster), moonpit.task(cluster.request, cluster)
    await_runs(home, 1)
    first:cancel()
    support.fails("CancelledError", first:wait())
    home:write("open", "")
    assert.same({ "Authorization: Bearer 2" }, must(second:wait()).headers)
  end)

  support.it("has a deadline", function()
    local home <close> = kubeconfig.home()
    local usual = Plugin.TIMEOUT
    local _ <close> = tables.guard(function()
      Plugin.TIMEOUT = usual
    end)
    Plugin.TIMEOUT = 0.05
    refuses("credentials", "gave no answer in 0.05 s", must(with_plugin(home, GATE)):request())
  end)

  support.it("that fails is named, and not quoted", function()
    local home <close> = kubeconfig.home()
    for words, script in pairs {
      ["exited with 2"] = "echo SECRET; echo SECRET >&2; exit 2",
      ["printed no ExecCredential"] = "echo SECRET",
      ["printed over 1 MiB"] = "yes SECRET",
      ["did not answer in " .. V1] = answer({ token = "SECRET" }, V1 .. "beta1"),
      ["gave no token"] = answer {},
      ["half of a key pair"] = answer { clientKeyData = kubeconfig.KEY:gsub("\n", " "), token = "SECRET" },
      ["an unusable token"] = answer { token = { "SECRET" } },
      ["not an RFC 3339 time"] = answer { token = "SECRET", expirationTimestamp = "SECRET" },
    } do
      refuses("credentials", words, must(with_plugin(home, script, { args = { "SECRET" } })):request())
    end
    local exec = { command = "./absent --key SECRET", installHint = "Get it\n  from us.\27" }
    refuses("credentials", "directory); Get it from us.\\x1B", must(with_plugin(home, "", exec)):request())
  end)

  support.it("that cannot work is refused before it runs", function()
    local home <close> = kubeconfig.home()
    for words, exec in pairs {
      ["apiVersion must be"] = { apiVersion = V1 .. "alpha1" },
      ["no terminal"] = { interactiveMode = "Always" },
      ["no command"] = { command = "" },
      ["args must be a list"] = { args = "SECRET" },
      ["holds a NUL"] = { args = { "SECRET\0" } },
      ["needs a name"] = { env = { { name = "KEY=SECRET" } } },
    } do
      refuses("bad_config", words, with_plugin(home, "", exec))
    end
  end)
end)
