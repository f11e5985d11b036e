-- Which cluster to use, and as whom: from kubectl's files, or from the service account of the pod that this runs in.
local Entry = require "moonpit.kubernetes.config.entry"
local Plugin = require "moonpit.kubernetes.config.plugin"
local Route = require "moonpit.kubernetes.config.route"
local credentials = require "moonpit.kubernetes.config.credentials"
local errors = require "moonpit.errors"
local host = require "moonpit.base.host"
local kubeconfig = require "moonpit.kubernetes.config.kubeconfig"
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

local config = {}

---@class moonpit.ClusterChoice
---@field kubeconfig string? one file, in place of KUBECONFIG and ~/.kube/config
---@field context string?
---@field namespace string?
---@field service_account string? the absolute path of the folder where a pod has its token

---@class moonpit.Cluster
---@field server string a URL with no slash at its end
---@field namespace string
---@field origin string where all this came from, in words for messages
---@field package route moonpit.KubeRoute
---@field package credentials moonpit.KubeCredentials?
---@field package impersonation string[]
local Cluster = {}
Cluster.__index = Cluster

local SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
local MAX_LISTED = 10

---@param self moonpit.Cluster
---@return moonpit.core.TransferOptions
local function request_options(self)
  local login = self.credentials and self.credentials:get() or {}
  local options = self.route:options()
  local headers = tables.append(assert(options.headers), self.impersonation)
  headers[#headers + 1] = login.authorization and "Authorization: " .. login.authorization
  options.cert_pem, options.key_pem = login.cert_pem, login.key_pem
  return options
end

--- Fresh options for one request, whose path goes after `url`. It may wait for a credential plugin.
--- `headers` holds a Host only where that differs from the URL's.
---@return moonpit.core.TransferOptions?
---@return moonpit.Error?
function Cluster:request()
  return errors.attempt(request_options, self)
end

--- For after a 401. Says whether the next request could have other credentials.
---@return boolean
function Cluster:forget_credentials()
  return self.credentials ~= nil and self.credentials:forget()
end

---@param message string a format
---@param ... any
---@return any nothing since it raises
local function fail(message, ...)
  error(errors.EngineError(message:format(...), { code = "bad_config" }))
end

---@param name string?
---@param origin string
---@return string?
local function checked_namespace(name, origin)
  if name and not (#name <= 63 and name:find("^[a-z0-9][a-z0-9-]*$") and name:find("[^-]$")) then
    local rule = "use up to 63 lower-case letters, digits and inner hyphens"
    fail("%s gives the namespace %s, which is not a valid name; %s", origin, text.quote(name), rule)
  end
  return name
end

--- Credentials in the entry outrank its plugin, as in kubectl.
---@param user moonpit.KubeEntry
---@param route moonpit.KubeRoute
---@return moonpit.KubeCredentials?
local function choose_credentials(user, route)
  if user.fields["auth-provider"] ~= nil then
    user:fail("auth-provider is not supported; use an exec plugin, such as kubelogin or gke-gcloud-auth-plugin")
  end
  local stored = credentials.stored(user)
  if stored or user.fields.exec == nil then return stored end
  return Plugin.new(user, function()
    return route:describe()
  end)
end

---@param route moonpit.KubeRoute
---@param user moonpit.KubeEntry
---@param namespace string?
---@param origin string
---@return moonpit.Cluster
local function assemble(route, user, namespace, origin)
  return setmetatable({
    server = route.server,
    namespace = namespace or "default",
    origin = origin,
    route = route,
    credentials = route.secure and choose_credentials(user, route) or nil, -- none are sent in the clear
    impersonation = credentials.impersonation(user),
  }, Cluster)
end

---@param entries table<string, moonpit.KubeEntry>
---@return string
local function listing(entries)
  local names, shown = tables.keys(entries), {}
  for index = 1, math.min(#names, MAX_LISTED) do
    shown[index] = text.quote(names[index])
  end
  return #names == 0 and "none" or table.concat(shown, ", ") .. (#names > MAX_LISTED and " and more" or "")
end

---@param merged moonpit.Kubeconfig
---@param kind "cluster"|"context"|"user"
---@param name string
---@param origin string
---@return moonpit.KubeEntry
local function find(merged, kind, name, origin)
  local message = "%s names the %s %s, which is not in %s; add it, or name another (there: %s)"
  return merged[kind][name] or fail(message, origin, kind, text.quote(name), merged.files, listing(merged[kind]))
end

---@param merged moonpit.Kubeconfig
---@param chosen string? outranks the current one
---@return moonpit.KubeEntry
local function find_context(merged, chosen)
  local name = chosen or merged.current
  if name then return find(merged, "context", name, chosen and "the context option" or "current-context") end
  if next(merged.context) then
    local advice = "run `kubectl config use-context`, or give the context option"
    fail("%s has no current-context; %s (there: %s)", merged.files, advice, listing(merged.context))
  end
  local advice = "set KUBECONFIG, or give the kubeconfig option"
  return fail("no cluster is configured in %s, and no pod's service account applies; %s", merged.files, advice)
end

---@param folder string
---@param variable moonpit.Variables
---@return string?
local function pod_namespace(folder, variable)
  if variable("POD_NAMESPACE") then return checked_namespace(variable("POD_NAMESPACE"), "POD_NAMESPACE") end
  local path = folder .. "/namespace"
  local name = text.trim(errors.attempt(host.read, path, 1024) or "")
  return name ~= "" and checked_namespace(name, text.quote(path)) or nil
end

---@param folder string
---@param variable moonpit.Variables
---@return string? server nil outside a pod, and in one that has no token
local function pod_server(folder, variable)
  local name, port = variable("KUBERNETES_SERVICE_HOST"), variable("KUBERNETES_SERVICE_PORT")
  if not (name and port and host.type_of(folder .. "/token") == "file") then return nil end
  return (name:find(":") and "https://[%s]:%s" or "https://%s:%s"):format(name, port)
end

--- The context that the files lead to, or else the pod's service account.
---@param merged moonpit.Kubeconfig
---@param options moonpit.ClusterChoice
---@param variable moonpit.Variables
---@return moonpit.Cluster
function config.choose(merged, options, variable)
  local namespace = checked_namespace(options.namespace, "the namespace option")
  local folder = options.service_account or SERVICE_ACCOUNT
  local server = pod_server(folder, variable)
  if server and not (options.kubeconfig or options.context or merged.current) then
    local origin = "the pod's service account in " .. text.quote(folder)
    local ca = host.type_of(folder .. "/ca.crt") and "ca.crt"
    local entry = Entry.new({ server = server, ["certificate-authority"] = ca, tokenFile = "token" }, origin, folder)
    return assemble(Route.new(entry, variable), entry, namespace or pod_namespace(folder, variable), origin)
  end
  local context = find_context(merged, options.context)
  local where, user = context.where, context:word("user")
  local cluster = context:word("cluster") or context:fail("it names no cluster; add one")
  return assemble(
    Route.new(find(merged, "cluster", cluster, where), variable),
    user and find(merged, "user", user, where) or Entry.new(nil, where, "/"),
    namespace or checked_namespace(context:word("namespace"), where) or server and pod_namespace(folder, variable),
    where
  )
end

--- Reads files, and neither connects nor runs a plugin.
---@param options moonpit.ClusterChoice?
---@param variable moonpit.Variables? the environment's by default
---@return moonpit.Cluster?
---@return moonpit.Error?
function config.load(options, variable)
  local choice, lookup = options or {}, variable or host.variable
  return errors.attempt(function()
    return config.choose(kubeconfig.load(choice.kubeconfig, lookup), choice, lookup)
  end)
end

return config
