-- Between moonpit's values and the protocol's: bytes, errors and containers.
local Container = require "moonpit.container"
local check = require "moonpit.base.check"
local core = require "moonpit.core"
local errors = require "moonpit.errors"
local json = require "moonpit.base.json"

local values = {}

local BYTES = "$bytes"
local PRIVATE = { class = true, cause = true, traceback = true, unwinding = true }

--- Unwraps bytes, and leaves out members that are null. The value is changed in place.
---@param value any
---@return any
function values.import(value)
  if value == json.null then check.fail("a list cannot hold null; leave the item out") end
  if type(value) ~= "table" then return value end
  local wrapped = value[BYTES]
  if wrapped ~= nil and next(value, (next(value))) == nil then
    return type(wrapped) == "string" and core.from_base64(wrapped) or check.fail('"%s" must be base64, padded', BYTES)
  end
  for key, item in pairs(value) do
    if item == json.null and type(key) == "string" then
      value[key] = nil
    else
      value[key] = values.import(item)
    end
  end
  return value
end

---@param container moonpit.Container
---@return table
local function describe_container(container)
  local described = {}
  for _, field in ipairs { "id", "short_id", "name", "status", "image", "labels", "created_at", "started_at" } do
    described[field] = container[field]
  end
  return described
end

---@param err moonpit.Error
---@return table
local function describe_error(err)
  local described, class = { classes = {} }, err.class ---@type table, moonpit.ErrorClass?
  for field, value in pairs(err) do
    local is_plain = type(value) ~= "function" and type(value) ~= "userdata" and type(field) == "string"
    if is_plain and not PRIVATE[field] then described[field] = values.export(value) end
  end
  while class do
    described.classes[#described.classes + 1], class = class.name, class.parent
  end
  described.message = err.message -- always text: the encoder mends it
  return described
end

--- A copy that JSON can hold without loss. What moonpit returns as an empty table is a list.
---@param value any
---@return any
function values.export(value)
  local kind = type(value)
  if kind == "string" then return utf8.len(value) and value or { [BYTES] = core.to_base64(value) } end
  if kind ~= "table" then return value end
  if errors.is(value) then return describe_error(value) end
  if getmetatable(value) == Container then return describe_container(value) end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = values.export(item)
  end
  return next(copy) == nil and json.list(copy) or copy
end

return values
