-- Ports as Docker spells them: [[ADDRESS:]HOST_PORT:]PORT.
local rules = require "moonpit.spec.ports"
local text = require "moonpit.base.text"

local port_flags = {}

---@param word string
---@return moonpit.PublishedPort? entry nil for a word that makes no sense
function port_flags.parse(word)
  local bind, rest = word:match("^%[(.+)%]:(%d*:.*)$")
  if not bind then
    bind, rest = word:match("^([^:]+):(%d*:.*)$")
  end
  rest = (rest or word):gsub("/tcp$", "")
  local host_port, port = (rest:find(":") and rest or ":" .. rest):match("^(%d*):(%d+)$")
  local entry = { bind = bind, port = math.tointeger(port), host_port = math.tointeger(host_port) }
  local valid = rules.PORT.accepts(entry.port)
    and (host_port == "" or rules.PORT.accepts(entry.host_port))
    and (not bind or rules.HOST.accepts(bind))
  return valid and entry or nil
end

--- For -p. A port alone stays a number, so that it has the fingerprint of `exposed_ports = { 80 }`.
---@param spec table
---@param word string
---@return true?
function port_flags.publish(spec, word)
  local entry = port_flags.parse(word)
  if not entry then return nil end
  spec.exposed_ports = spec.exposed_ports or {}
  table.insert(spec.exposed_ports, (entry.bind or entry.host_port) and entry or entry.port)
  return true
end

---@param word string
---@return integer port
---@return moonpit.ExposeOptions
function port_flags.for_expose(word)
  local entry = port_flags.parse(word)
  if not entry then
    error(("%s is not a port; write 8000, 8080:8000 or [::1]:8080:8000"):format(text.quote(word)), 0)
  end
  return entry.port, { bind = entry.bind, host_port = entry.host_port }
end

return port_flags
