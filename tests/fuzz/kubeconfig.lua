local config = require "moonpit.kubernetes.config"
local errors = require "moonpit.errors"
local kubeconfig = require "moonpit.kubernetes.config.kubeconfig"

local CONTEXT = "current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u, namespace: n}}]\n"
local PEM = "LS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLS1FTkQgUFJJVkFURSBLRVkt"
local FILE_KEYS = { "certificate-authority", "client-certificate", "client-key", "tokenFile" }

-- No file is read, no plugin is run and nothing connects. The last line also serves as NO_PROXY and a plugin's answer.
local function request(bytes)
  local merged, last = kubeconfig.merge({ kubeconfig.parse(bytes, "/it") }, "it"), bytes:reverse():match("[^\n]*")
  for _, entries in ipairs { merged.cluster, merged.user } do
    for _, entry in pairs(entries) do
      for _, key in ipairs(FILE_KEYS) do
        entry.fields[key] = nil
      end
    end
  end
  local variables = { HTTPS_PROXY = "proxy.test", NO_PROXY = last:reverse() }
  local cluster = config.choose(merged, {}, function(name)
    return variables[name]
  end)
  local plugin = cluster.credentials and cluster.credentials.interpret and cluster.credentials
  if plugin then
    plugin.login, plugin.expiry = plugin:interpret((last:reverse():gsub("^#", ""))), math.huge
  end
  return assert(cluster:request()), cluster
end

return {
  seeds = {
    CONTEXT
      .. "clusters: [{name: c, cluster: {server: 'https://[2001:db8::1]:1/p', tls-server-name: api.test}}]\n"
      .. "users: [{name: u, user: {token: t, as: jo, as-groups: [g], as-user-extra: {k: [v]}}}]\n"
      .. "#,.test:1,192.0.2.0/24,2001:db8::/64",
    CONTEXT
      .. "clusters: [{name: c, cluster: {server: 'https://a.test', proxy-url: 'socks5://a:b@p.test'}}]\n"
      .. ("users: [{name: u, user: {client-certificate-data: %s, client-key-data: %s}}]\n"):format(PEM, PEM),
    CONTEXT
      .. "clusters: [{name: c, cluster: {server: 'https://a.test', insecure-skip-tls-verify: true}}]\n"
      .. "users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: ./p, args: [a],\n"
      .. "  env: [{name: A, value: 1}], provideClusterInfo: true}}}]\n"
      .. '#{"apiVersion":"client.authentication.k8s.io/v1",'
      .. '"status":{"token":"t","expirationTimestamp":"2030-01-02T03:04:05+01:00"}}',
    '{"current-context":"a","contexts":[{"name":"a","context":{"cluster":"c"}}],'
      .. '"clusters":[{"name":"c","cluster":{"server":"a.test:1"}}],"users":[null]}',
    "\xFF\xFEa\0:\0 \0b\0",
  },
  run = function(bytes)
    local options, cluster = errors.attempt(request, bytes)
    if not options then
      local known = cluster.code == "bad_config" or cluster.code == "credentials"
      return assert(known and not cluster.message:find("%c"), "a bad complaint")
    end
    assert(options.url:find("^https?://[^/@]") and not options.url:find("[%c ?#]"), "it would change a request")
    assert(cluster.namespace:find("^[a-z0-9-]+$"), "it would change a path")
    for _, header in ipairs(options.headers) do
      assert(header:find("^[%w%%._~-]+: %C+$"), "it would add a header")
      assert(options.url:find("^https") or not header:find("^Authorization"), "a secret would go in the clear")
    end
  end,
}
