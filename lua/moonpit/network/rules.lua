-- Hosts, and the rules that name them: `name`, `*.suffix` or an address, each with an optional `:port`.
local address = require "moonpit.network.address"

local rules = {}

--- The one spelling of a name or an address, or nil if it is neither.
---@param text string
---@return string?
function rules.host(text)
  if #text > 254 then return nil end
  local name = text:lower():gsub("%.$", "")
  local canonical = address.parse(name)
  if canonical then return canonical end
  for label in (name .. "."):gmatch("(.-)%.") do
    if #label > 63 or not label:find("^[a-z0-9_-]+$") then return nil end
  end
  local last = name:match("[^.]*$")
  return not (last:find("^[0-9]+$") or last:find("^0x%x*$")) and name or nil -- a resolver might read it as a number
end

--- Splits `host` or `host:port`. Gives nil for anything else.
---@param text string
---@return string? host canonical
---@return integer? port
function rules.authority(text)
  local host, digits = text:match("^(%b[]):([0-9]+)$")
  if not host then
    host, digits = text:match("^([^:]*):([0-9]+)$")
  end
  local port = digits and #digits <= 5 and tonumber(digits, 10) or nil
  if digits and not (port and port >= 1 and port <= 65535) then return nil end
  return rules.host(host or text), port
end

---@param rule string
---@return string? host
---@return integer? port
---@return boolean? below whether it means the names below the host
function rules.parse(rule)
  local suffix = rule:match("^%*%.(.*)$")
  local host, port = rules.authority(suffix or rule)
  if not host or suffix and address.parse(host) then return nil end
  return host, port, suffix ~= nil
end

--- The one spelling of a valid rule.
---@param rule string
---@return string
function rules.canonical(rule)
  local host, port, below = rules.parse(rule)
  return (below and "*." or "") .. (port and address.authority(assert(host), port) or host)
end

--- The first rule that matches. One without a port means 80 and 443, unless `any_port`.
---@param list string[]?
---@param host string canonical
---@param port integer
---@param any_port boolean?
---@return string?
function rules.match(list, host, port, any_port)
  for _, rule in ipairs(list or {}) do
    local named, named_port, below = rules.parse(rule)
    local host_fits = below and host:sub(-#named - 1) == "." .. named or not below and host == named
    local port_fits = named_port == port or not named_port and (any_port or port == 80 or port == 443)
    if host_fits and port_fits then return rule end
  end
end

return rules
