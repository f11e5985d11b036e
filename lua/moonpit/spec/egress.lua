-- The spec field `egress`: what it may hold, and the forms in which it is used and written down.
local address = require "moonpit.network.address"
local check = require "moonpit.base.check"
local errors = require "moonpit.errors"
local json = require "moonpit.base.json"
local routes = require "moonpit.network.route"
local rules = require "moonpit.network.rules"
local tables = require "moonpit.base.tables"

local egress = { PORT = 3128 }

---@class moonpit.EgressFields
---@field allow string[]?
---@field deny string[]?
---@field hosts table<string, string>? names, and the addresses that the user vouches for
---@field approval "deny"|"prompt"|nil
---@field approval_timeout integer? 60 s
---@field grant_ttl integer? 300 s
---@field routes table<string, moonpit.Route>?

--- With every name and address in its one spelling.
---@class moonpit.Egress: moonpit.EgressFields
---@field hosts table<string, string>
---@field routes table<string, moonpit.Route>

local PROXY, LOOPBACK = "http://127.0.0.1:" .. egress.PORT, "localhost,127.0.0.1,::1"

egress.VARIABLES = { NODE_USE_ENV_PROXY = "1" }
for name, value in pairs { http_proxy = PROXY, https_proxy = PROXY, no_proxy = LOOPBACK } do
  egress.VARIABLES[name], egress.VARIABLES[name:upper()] = value, value
end

---@param expects string
---@param accepts fun(value: any): any
---@return moonpit.Rule for a table with host names as its keys
local function by_name(expects, accepts)
  return check.rule(expects, function(map)
    if type(map) ~= "table" then return false end
    local seen = {}
    for key, value in pairs(map) do
      local name = type(key) == "string" and rules.host(key)
      if not name or seen[name] or address.parse(name) or not accepts(value) then return false end
      seen[name] = true
    end
    return true
  end)
end

local RULES = check.list_of(check.rule('a rule such as "a.example", "*.a.example" or "10.0.0.5:8080"', function(rule)
  return type(rule) == "string" and rules.parse(rule)
end))
local FIELDS = {
  allow = RULES,
  deny = RULES,
  hosts = by_name('a table such as { ["git.corp"] = "10.0.0.5" }', function(value)
    return type(value) == "string" and address.parse(value)
  end),
  approval = check.one_of("deny", "prompt"),
  approval_timeout = check.integer(1),
  grant_ttl = check.integer(1),
  routes = by_name("a table of names, each with a route that has an upstream and a secret", routes.RULE.accepts),
}

egress.RULE = check.rule('a table such as { allow = { "example.org" } }', function(value)
  return type(value) == "table" and check.options(value, FIELDS, "egress field")
end)

---@param list string[]?
---@return string[]
local function sorted(list)
  local set = {}
  for _, rule in ipairs(list or {}) do
    set[rules.canonical(rule)] = true
  end
  return json.list(tables.keys(set))
end

---@param given moonpit.EgressFields
---@return moonpit.Egress
function egress.normalize(given)
  local normal =
    tables.merge(given, { allow = sorted(given.allow), deny = sorted(given.deny), hosts = {}, routes = {} })
  for name, ip in pairs(given.hosts or {}) do
    normal.hosts[assert(rules.host(name))] = address.parse(ip)
  end
  for name, route in pairs(given.routes or {}) do
    normal.routes[assert(rules.host(name))] = tables.copy(route)
  end
  return normal
end

--- What the fingerprint covers: everything but secrets.
---@param given moonpit.EgressFields
---@return table
function egress.identity(given)
  local identity = egress.normalize(given)
  for name, route in pairs(identity.routes) do
    identity.routes[name] = routes.without_secret(route)
  end
  return identity
end

--- For a label, from which another process learns the rules. Only a spec may make a host send a secret, so rules
--- with routes are withheld.
---@param given moonpit.EgressFields
---@return string
function egress.encode(given)
  local normal = egress.normalize(given)
  return json.encode(next(normal.routes) and "withheld" or normal)
end

---@param recorded string
---@return moonpit.Egress?
function egress.decode(recorded)
  local given = json.decode(recorded)
  local checked, valid = errors.pcall(egress.RULE.accepts, given)
  return checked and valid and not next(given.routes or {}) and egress.normalize(given) or nil
end

return egress
