-- Where the engine is, and how to reach it.
local check = require "moonpit.base.check"
local core = require "moonpit.core"
local errors = require "moonpit.errors"
local host = require "moonpit.base.host"
local text = require "moonpit.base.text"

local endpoint = {}

---@class moonpit.Endpoint
---@field address string as a user would write it
---@field origin string where that came from
---@field url string
---@field authority string for the Host header
---@field socket string?
---@field tls moonpit.TlsOptions?

---@class moonpit.TlsOptions
---@field ca string? the file of the authority to trust, in place of the system's
---@field cert string? the client's certificate file
---@field key string? its key file
---@field verify boolean? true by default

local DEFAULT_SOCKET = "/var/run/docker.sock"

endpoint.TLS = check.rule("true, false or a table of ca, cert, key and verify", function(value)
  local rules = { ca = check.word, cert = check.word, key = check.word, verify = check.boolean }
  return type(value) == "boolean" or type(value) == "table" and check.options(value, rules, "tls option")
end)

---@param authority string
---@return string? name
---@return string? port empty if none is given
local function split_authority(authority)
  local name = authority:match("^%[[%x:.]+%]") or authority:match("^[A-Za-z0-9_.-]*")
  local port = (#name == #authority and ":" or authority:sub(#name + 1)):match("^:(%d*)$")
  local number = port == "" and 1 or tonumber(port or "") or 0
  if number >= 1 and number <= 65535 then return name, port end
end

---@param address string
---@param origin string
---@param tls moonpit.TlsOptions?
---@return moonpit.Endpoint
function endpoint.parse(address, origin, tls)
  address = text.trim(address)
  local scheme, rest = address:match("^(%l+)://(.*)$")
  scheme, rest = scheme or "tcp", rest or address
  if scheme == "unix" then
    local socket = rest == "" and DEFAULT_SOCKET or rest
    return { address = address, origin = origin, url = "http://docker", authority = "docker", socket = socket }
  end
  local authority, prefix = rest:match("^([^/]*)(.-)/*$")
  local name, port = split_authority(authority)
  if scheme ~= "tcp" or not name or not address:find("^[^/]") or prefix:find("[^A-Za-z0-9/_.-]") then
    local shown = address:gsub("^(%l+://).*@", "%1@"):gsub("^[^/]+@", "@") -- without a password
    local message = "%s is %s, which is no engine address; write unix:///path/to/socket or tcp://host:port"
    errors.raise("EngineError", message:format(origin, text.quote(shown)), { code = "bad_address" })
  end
  authority = (name == "" and "localhost" or name) .. ":" .. (port ~= "" and port or tls and "2376" or "2375")
  local url = (tls and "https://" or "http://") .. authority .. prefix
  return { address = address, origin = origin, url = url, authority = authority, tls = tls }
end

--- The docker CLI's variables. Ignoring them would send in the clear what their user expects to be encrypted.
---@return moonpit.TlsOptions?
local function tls_from_environment()
  if not host.variable("DOCKER_TLS_VERIFY") then return nil end
  local folder = host.variable("DOCKER_CERT_PATH")
    or host.variable("DOCKER_CONFIG")
    or (host.variable("HOME") or "") .. "/.docker"
  local cert, key = core.realpath(folder .. "/cert.pem"), core.realpath(folder .. "/key.pem")
  return { ca = folder .. "/ca.pem", cert = cert, key = key }
end

--- The places to try, in order. An engine that was named is the only one.
---@param options { host: string?, tls: moonpit.TlsOptions|boolean|nil }
---@return moonpit.Endpoint[]
function endpoint.candidates(options)
  local tls = type(options.tls) == "table" and options.tls or options.tls and {} or nil
  ---@cast tls moonpit.TlsOptions?
  if options.host then return { endpoint.parse(options.host, "the host option", tls) } end
  local named = host.variable("DOCKER_HOST")
  if options.tls == nil then tls = tls_from_environment() end
  if named then return { endpoint.parse(named, "DOCKER_HOST", tls) } end
  return { endpoint.parse("unix://" .. DEFAULT_SOCKET, "the default socket") }
end

--- Sockets on this machine through which an engine can be controlled.
---@param current moonpit.Endpoint
---@return string[]
function endpoint.local_sockets(current)
  local sockets = {
    DEFAULT_SOCKET,
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/docker/containerd/containerd.sock",
    "/run/crio/crio.sock",
  }
  local runtime = host.variable("XDG_RUNTIME_DIR")
  for _, name in ipairs(runtime and { "/docker.sock", "/podman/podman.sock" } or {}) do
    sockets[#sockets + 1] = runtime .. name
  end
  sockets[#sockets + 1] = current.socket
  for index, socket in ipairs(sockets) do
    sockets[index] = host.real_path(socket)
  end
  return sockets
end

return endpoint
