-- Nothing here connects: config_tls_spec.lua does that.
local Daemon = require "tests.support.daemon"
local core = require "moonpit.core"
local encoding = require "moonpit.base.encoding"
local kubeconfig = require "tests.support.kubeconfig"
local support = require "tests.support"

local must, headers, refuses = support.must, kubeconfig.headers, kubeconfig.refuses
local CERT, KEY = kubeconfig.CERT, kubeconfig.KEY

local FIRST = [[
apiVersion: v1
kind: Config
preferences: {}
clusters:
- cluster:
    server: https://first.test:6443/k8s/clusters/c-1/  # é
  name: site
contexts:
- context: {cluster: site, user: me}
  name: one
- context: {cluster: site, user: you, namespace: 007}
  name: 2
current-context: one
users:
- name: me
  user:
    token: >
      mine
]]
local SECOND = [[
current-context: other
clusters: [{name: site, cluster: {server: "https://second.test", insecure-skip-tls-verify: yes}}]
contexts: [{name: other, context: {cluster: site, user: you, namespace: team}}]
users: [{name: you, user: {tokenFile: ../keys/token}}]
]]

describe("a kubeconfig", function()
  support.it("is the option's, or else KUBECONFIG's, or else the home's", function()
    local home <close> = kubeconfig.home()
    refuses("bad_config", "no cluster is configured", home:load())
    home:write(".kube/config", FIRST)
    local cluster = must(home:load())
    assert.same({ "https://first.test:6443/k8s/clusters/c-1", "default" }, { cluster.server, cluster.namespace })
    assert.equal(('the context "one" in the kubeconfig "%s/.kube/config"'):format(home.path), cluster.origin)

    home:write("keys/token", "yours")
    home.variables.KUBECONFIG = home:write("b/config", SECOND)
    assert.equal("https://second.test", must(home:load()).server)
    assert.equal(cluster.server, must(home:load { kubeconfig = home.path .. "/.kube/config" }).server)
    refuses("bad_config", "does not exist", home:load { kubeconfig = home.path .. "/absent" })
    for _, nothing in ipairs { home.path .. "/absent", "/dev/null" } do
      home.variables.KUBECONFIG = nothing
      refuses("bad_config", "no cluster is configured in KUBECONFIG", home:load())
    end
  end)

  support.it("is merged with others: the first of a name wins whole, and paths start at their own file", function()
    local home <close> = kubeconfig.home()
    home:write("b/keys/token", "yours\r\n")
    local files = { "", home:write("empty", "# none\n"), home:write("a", FIRST), home:write("b/c/config", SECOND) }
    home.variables.KUBECONFIG = table.concat(files, ":") .. ":" .. home.path .. "/absent"
    assert.same({ "Authorization: Bearer mine" }, headers(must(home:load())))
    local other = must(home:load { context = "other" })
    assert.same({ url = other.server, headers = { "Authorization: Bearer yours" } }, other:request())
    assert.same({ "https://first.test:6443/k8s/clusters/c-1", "team" }, { other.server, other.namespace })
    assert.equal("007", must(home:load { context = "2" }).namespace)
    assert.equal("mine", must(home:load { context = "other", namespace = "mine" }).namespace)
    refuses("bad_config", '(there: "2", "one", "other")', home:load { context = "absent" })
    refuses("bad_config", "not a valid name", home:load { namespace = "../secrets" })
  end)

  support.it("is read as people save it", function()
    local home <close> = kubeconfig.home()
    local json = '{\n\t"current-context": "a", "preferences": null, "users": null,\n'
      .. '\t"contexts": [{"name": "a", "context": {"cluster": "é"}}],\n'
      .. '\t"clusters": [{"name": "é", "cluster": {"server": "https:\\/\\/first.test:6443"}}]}'
    for _, source in ipairs { FIRST, "---\n" .. FIRST .. "---\nnext: 1", json } do
      local crlf = source:gsub("\n", "\r\n")
      for _, bytes in ipairs {
        crlf,
        "\xEF\xBB\xBF" .. crlf,
        "\xFF\xFE" .. encoding.to_utf16(crlf, "utf-16le"),
        "\xFE\xFF" .. encoding.to_utf16(source, "utf-16be"),
        encoding.to_8bit(source),
      } do
        assert.matches("^https://first.test:6443", must(home:load { kubeconfig = home:write("file", bytes) }).server)
      end
    end
  end)

  support.it("that is damaged is refused, and not quoted", function()
    local home <close> = kubeconfig.home()
    for source, words in pairs {
      ["users:\n- user:\n\ttoken: SECRET"] = "at line 3",
      ["token: *SECRET"] = "an alias has no anchor",
      ["SECRET"] = "not a map",
      ["kind: Secret"] = "kind is not Config",
      ["users: {name: SECRET}"] = "users must be a list",
      ["users: [{name: a}, {name: a}]"] = 'two users are named "a"',
      [FIRST:gsub("current%-context: one", "")] = "has no current-context",
      [FIRST:gsub("name: me", "name: her")] = 'names the user "me", which is not in',
      [("#"):rep((4 << 20) + 1)] = "is over 4194304 bytes",
    } do
      refuses("bad_config", words, home:load { kubeconfig = home:write("file", source) })
    end
    home.variables.KUBECONFIG = "users:\n- user: {token: SECRET}"
    refuses("bad_config", "must name a file", home:load())
  end)

  support.it("with a setting that cannot be honoured is refused", function()
    local home <close> = kubeconfig.home()
    local cert = core.to_base64(CERT)
    for words, cluster in pairs {
      ["it has no server"] = { server = "" },
      ["server is no API server's address"] = { server = "https://me:SECRET@site.test" },
      ["proxy-url is no proxy's address"] = { ["proxy-url"] = "ftp://me:SECRET@proxy.test" },
      ["tls-server-name is not"] = { ["tls-server-name"] = "a/b" },
      ["must be true or false"] = { ["insecure-skip-tls-verify"] = "perhaps" },
      ["both a certificate authority and"] = {
        ["certificate-authority-data"] = cert,
        ["insecure-skip-tls-verify"] = true,
      },
      ["remove one"] = { ["certificate-authority-data"] = cert, ["certificate-authority"] = "ca" },
      ["is not base64"] = { ["certificate-authority-data"] = CERT },
      ["holds no certificate"] = { ["certificate-authority-data"] = core.to_base64("SECRET") },
      ["view --raw"] = { ["certificate-authority-data"] = "DATA+OMITTED" },
    } do
      refuses("bad_config", words, home:with(cluster))
    end
    local locked = core.to_base64((KEY:gsub("EC ", "ENCRYPTED ")))
    for words, user in pairs {
      ["auth-provider is not supported"] = { ["auth-provider"] = { name = "oidc", config = { token = "SECRET" } } },
      ["token holds a line break"] = { token = "SECRET\r\nHost: other" },
      ["token must be text"] = { token = { "SECRET" } },
      ["tokenFile names no readable file"] = { tokenFile = "SECRET" },
      ["both a token and a username"] = { token = "SECRET", password = "SECRET" },
      ["has no key"] = { ["client-certificate-data"] = cert },
      ["is encrypted"] = { ["client-certificate-data"] = cert, ["client-key-data"] = locked },
      ["as is blank"] = { as = " " },
      ["need a user"] = { ["as-groups"] = { "admins" } },
    } do
      refuses("bad_config", words, home:with({}, user))
    end
  end)

  support.it("takes libyaml only if it is YAML", function()
    local home <close> = kubeconfig.home()
    must(home:with())
    local source = [[
      local core, config = require "moonpit.core", require "moonpit.kubernetes.config"
      local function is_loaded() return io.open("/proc/self/maps"):read("a"):find("libyaml") ~= nil end
      local function no_variables() end
      local before, parser <close> = is_loaded(), core.yaml_parser("")
      print(before, is_loaded())
      core.yaml_parser = function() return nil end
      print(config.load({ kubeconfig = %q }, no_variables).server, config.load({ kubeconfig = %q }, no_variables))]]
    local stock <close> = Daemon.lua(source:format(home.path .. "/.kube/config", home:write("yaml", FIRST)))
    assert.matches("^false\ttrue\nhttps://127.0.0.1:1\tnil\t.*libyaml, which is missing", stock:finish())
  end)
end)

describe("a cluster's request", function()
  support.it("is fresh each time, and says who is impersonated", function()
    local home <close> = kubeconfig.home()
    local user = { username = "a", password = "b", as = "jo", ["as-uid"] = 7, ["as-groups"] = { "x", "y" } }
    user["as-user-extra"] = { ["acme.test/team"] = { "red" } }
    local cluster = must(home:with({}, user))
    table.insert(headers(cluster), "Accept: text/plain")
    assert.same({
      "Impersonate-User: jo",
      "Impersonate-Uid: 7",
      "Impersonate-Group: x",
      "Impersonate-Group: y",
      "Impersonate-Extra-acme.test%2Fteam: red",
      "Authorization: Basic YTpi",
    }, headers(cluster))
    assert.is_false(cluster:forget_credentials())
  end)

  support.it("carries no credentials in the clear", function()
    local home <close> = kubeconfig.home()
    for _, server in ipairs { "http://127.0.0.1:1", "127.0.0.1:1" } do
      local cluster = must(home:with({ server = server }, { token = "t", as = "jo" }))
      assert.same({ url = "http://127.0.0.1:1", headers = { "Impersonate-User: jo" } }, cluster:request())
    end
  end)

  support.it("follows a token's file, and outlasts a gap in it", function()
    local home <close> = kubeconfig.home()
    local cluster = must(home:with({}, { token = "inline", tokenFile = "token" }))
    assert.same({ "Authorization: Bearer inline" }, headers(cluster))
    local path = home:write(".kube/token", "\xEF\xBB\xBFnew\r\n")
    assert.is_true(cluster:forget_credentials())
    assert.same({ "Authorization: Bearer new" }, headers(cluster))
    home:write(".kube/token", "")
    assert.same({ "Authorization: Bearer new" }, headers(cluster))
    os.remove(path)
    assert.same({ "Authorization: Bearer new" }, headers(cluster))
  end)

  support.it("goes by proxy-url, or else by the environment's proxy", function()
    local home <close> = kubeconfig.home()
    local function proxy(cluster)
      local options = must(must(home:with(cluster)):request())
      return options.proxy, options.proxy_user, options.proxy_password
    end
    home.variables.https_proxy, home.variables.HTTP_PROXY = "secure.test:3128", "http://plain.test/"
    assert.equal("http://plain.test:80", (proxy { server = "http://site.test" }))
    for _, case in ipairs {
      { "", "api.site.test", true },
      { "", "localhost", false },
      { "", "[::1]", false },
      { "*", "api.site.test", false },
      { "a.test, SITE.test", "api.site.test", false },
      { "site.test", "site.test", false },
      { "site.test", "website.test", true },
      { ".site.test", "site.test", true },
      { "*.site.test", "api.site.test", false },
      { "site.test:6443", "site.test", true },
      { "site.test:443", "site.test", false },
      { "192.0.2.0/25", "192.0.2.127", false },
      { "192.0.2.0/25", "192.0.2.128", true },
      { "192.0.2.1:443", "192.0.2.1", false },
      { "::/0", "192.0.2.1", true },
      { "2001:db8::/33", "[2001:db8:7fff::1]", false },
      { "2001:db8::/33", "[2001:db8:8000::1]", true },
      { "2001:DB8:0::1", "[2001:db8::1]", false },
    } do
      home.variables.NO_PROXY = case[1]
      local expected = case[3] and "http://secure.test:3128" or nil
      assert.equal(expected, (proxy { server = "https://" .. case[2] }), case[1] .. " for " .. case[2])
    end
    home.variables.NO_PROXY = "*"
    assert.same(
      { "socks5h://own.test:1080", "me", "p@ss" },
      { proxy { ["proxy-url"] = "socks5://me:p%40ss@own.test" } }
    )
  end)
end)

describe("a pod's service account", function()
  local function pod()
    local home = kubeconfig.home()
    home.variables.KUBERNETES_SERVICE_HOST, home.variables.KUBERNETES_SERVICE_PORT = "::1", "1"
    home:write("account/one/token", "first")
    home:write("account/two/token", "second")
    home:write("account/ca.crt", CERT)
    home:write("account/namespace", "pods\n")
    support.shell(("cd %s/account && ln -s one ..data && ln -s ..data/token token"):format(home.path))
    return home
  end

  support.it("is used, and its token rotates as the kubelet does it", function()
    local home <close> = pod()
    local cluster = must(home:load())
    local expected = { url = "https://[::1]:1", ca_pem = CERT, headers = { "Authorization: Bearer first" } }
    assert.same(expected, cluster:request())
    assert.equal("pods", cluster.namespace)
    support.shell(("cd %s/account && ln -sfn two ..data && rm -r one"):format(home.path))
    assert.same({ "Authorization: Bearer second" }, headers(cluster))
    assert.is_true(cluster:forget_credentials())
    home.variables.POD_NAMESPACE = "named"
    assert.equal("named", must(home:load()).namespace)
  end)

  support.it("lends a kubeconfig its namespace and nothing else, and never covers for a mistake", function()
    local home <close> = pod()
    refuses("bad_config", 'names the context "absent"', home:load { context = "absent" })
    refuses("bad_config", "no cluster is configured", home:load { kubeconfig = home:write("empty", "") })
    local cluster = must(home:with())
    assert.same({ url = kubeconfig.SERVER, headers = {} }, cluster:request())
    assert.equal("pods", cluster.namespace)
    home:write(".kube/config", "current-context: gone")
    refuses("bad_config", 'names the context "gone"', home:load())
  end)
end)
