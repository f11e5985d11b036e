-- JSON. lua-cjson decodes. Its versions disagree on integers and empty lists and none sorts keys, so encoding is
-- done here, in the canonical form of Python's json.dumps: sorted keys, no spaces, ASCII only.
local cjson = require(package.preload["moonpit.cjson"] and "moonpit.cjson" or "cjson").new()
local core = require "moonpit.core"
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

local json = { null = cjson.null, MAX_DEPTH = 100 }

local List = { __name = "json.list" }

cjson.decode_invalid_numbers(false)
cjson.decode_max_depth(json.MAX_DEPTH)

--- Marks a table as a list, which matters when it is empty.
---@generic T: table
---@param list T
---@return T
function json.list(list)
  return setmetatable(list, List)
end

--- Everything goes into one list, so that a long string is copied once however deep it lies.
---@param value any
---@param parts string[]
local function add(value, parts)
  local kind = type(value)
  if kind == "string" then
    parts[#parts + 1] = core.json_string(value)
  elseif value == nil or value == json.null then
    parts[#parts + 1] = "null"
  elseif kind == "boolean" then
    parts[#parts + 1] = tostring(value)
  elseif kind == "number" and value - value == 0 then
    parts[#parts + 1] = text.decimal(value)
  elseif kind ~= "table" then
    error("JSON cannot hold " .. tostring(value), 0)
  elseif getmetatable(value) == List or value[1] ~= nil then
    parts[#parts + 1] = "["
    for index, item in ipairs(value) do
      if index > 1 then parts[#parts + 1] = "," end
      add(item, parts)
    end
    parts[#parts + 1] = "]"
  else
    for key in pairs(value) do
      if type(key) ~= "string" then error("JSON cannot hold the key " .. tostring(key), 0) end
    end
    parts[#parts + 1] = "{"
    for index, key in ipairs(tables.keys(value)) do
      parts[#parts + 1] = (index > 1 and "," or "") .. core.json_string(key) .. ":"
      add(value[key], parts)
    end
    parts[#parts + 1] = "}"
  end
end

--- Bytes that are not UTF-8 become U+FFFD, so that the result is always valid.
---@param value any
---@return string
function json.encode(value)
  local parts = {}
  add(value, parts)
  return table.concat(parts)
end

---@param value any
---@param keeps_null boolean?
---@return any
local function tidy(value, keeps_null)
  if value == math.huge or value == -math.huge then error("a number is out of range", 0) end
  if type(value) == "number" then return math.tointeger(value) or value end
  if type(value) ~= "table" then return value end
  for key, item in pairs(value) do
    if item == json.null and type(key) == "string" and not keeps_null then
      value[key] = nil
    else
      value[key] = tidy(item)
    end
  end
  return value
end

--- Whole numbers become integers, and a member that is null is left out.
---@param source string
---@param keeps_null boolean? except in the outermost object
---@return any value
---@return string? problem
function json.decode(source, keeps_null)
  if source:find("\0", 1, true) then return nil, "it holds a NUL" end -- which lua-cjson takes for the end
  local ok, value = pcall(function()
    return tidy(cjson.decode(source), keeps_null)
  end)
  if not ok then return nil, (tostring(value):gsub("^.-json[^:]*:%d+: ", "")) end
  return value
end

return json
