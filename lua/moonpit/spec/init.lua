-- Specs: validated descriptions of a container, which nothing can change.
local check = require "moonpit.base.check"
local fields = require "moonpit.spec.fields"
local tables = require "moonpit.base.tables"

local spec = {}

---@class moonpit.Spec: moonpit.SpecFields

local function refuse_change()
  check.fail("a spec cannot be changed; make another with moonpit.spec(old, changes)")
end

--- Numbers have one spelling, so that 3600.0 and 3600 give one fingerprint.
---@param value any
---@param field string
---@return any
local function freeze(value, field)
  if type(value) == "number" then return field == "cpus" and value + 0.0 or math.tointeger(value) end
  if type(value) == "string" and not utf8.len(value) then
    check.fail('spec field "%s" holds text that is not UTF-8, which an engine would garble', field)
  end
  if type(value) ~= "table" then return value end
  local content = {}
  for key, item in pairs(value) do
    content[freeze(key, field)] = freeze(item, field == "" and key or field)
  end
  return setmetatable({}, {
    __name = "moonpit.Spec",
    __metatable = "moonpit.Spec",
    __index = content,
    __newindex = refuse_change,
    __len = function()
      return #content
    end,
    __pairs = function()
      return function(_, key)
        return next(content, key)
      end
    end,
  })
end

--- Unset fields stay unset: a client's policy fills them when the spec is used.
---@param given moonpit.SpecFields
---@param changes table? fields that replace those given
---@return moonpit.Spec
function spec.new(given, changes)
  check.value(given, check.table, "a spec")
  if changes ~= nil then check.value(changes, check.table, "a spec's changes") end
  local merged = check.options(tables.merge(given, changes), fields, "spec field")
  if not merged.image then check.fail('spec field "image" is required, such as image = "python:3.13-slim"') end
  if merged.egress and merged.network_mode ~= nil and merged.network_mode ~= "none" then
    check.fail('a network would bypass the spec field "egress"; leave out "network_mode", or make it "none"')
  end
  return freeze(merged, "")
end

return spec
