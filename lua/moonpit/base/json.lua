-- JSON. lua-cjson decodes. Its versions disagree on integers and empty lists and none sorts keys, so encoding is
-- done here, in the canonical form of Python's json.dumps: sorted keys, no spaces, ASCII only.
local cjson = require(package.preload["moonpit.cjson"] and "moonpit.cjson" or "cjson").new()
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

local json = { null = cjson.null }

local List = { __name = "json.list" }
local SHORT_ESCAPES =
  { ['"'] = '\\"', ["\\"] = "\\\\", ["\b"] = "\\b", ["\f"] = "\\f", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }

cjson.decode_invalid_numbers(false)
cjson.decode_max_depth(100)

--- Marks a table as a list, which matters when it is empty.
---@generic T: table
---@param list T
---@return T
function json.list(list)
  return setmetatable(list, List)
end

---@param character string
---@return string
local function escape(character)
  if SHORT_ESCAPES[character] then return SHORT_ESCAPES[character] end
  local code = utf8.codepoint(character)
  if code < 0x10000 then return ("\\u%04x"):format(code) end
  return ("\\u%04x\\u%04x"):format(0xD800 | (code - 0x10000) >> 10, 0xDC00 | code & 0x3FF)
end

---@return string
local function replacement()
  return "\u{FFFD}"
end

--- Bytes that are not UTF-8 become U+FFFD, so that the result is always valid.
---@param value any
---@return string
function json.encode(value)
  local kind = type(value)
  if value == nil or value == json.null then return "null" end
  if kind == "boolean" then return tostring(value) end
  if kind == "number" and value - value == 0 then return text.decimal(value) end
  if kind == "string" then
    return '"' .. text.mend(value, replacement):gsub('[\0-\31"\\\127\xC2-\xF4][\x80-\xBF]*', escape) .. '"'
  end
  if kind ~= "table" then error("JSON cannot hold " .. tostring(value), 0) end

  local parts = {}
  if getmetatable(value) == List or value[1] ~= nil then
    for index, item in ipairs(value) do
      parts[index] = json.encode(item)
    end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key in pairs(value) do
    if type(key) ~= "string" then error("JSON cannot hold the key " .. tostring(key), 0) end
  end
  for index, key in ipairs(tables.keys(value)) do
    parts[index] = json.encode(key) .. ":" .. json.encode(value[key])
  end
  return "{" .. table.concat(parts, ",") .. "}"
end

---@param value any
---@return any
local function tidy(value)
  if value == math.huge or value == -math.huge then error("a number is out of range", 0) end
  if type(value) == "number" then return math.tointeger(value) or value end
  if type(value) ~= "table" then return value end
  for key, item in pairs(value) do
    if item == json.null and type(key) == "string" then
      value[key] = nil
    else
      value[key] = tidy(item)
    end
  end
  return value
end

--- Whole numbers become integers, and a member that is null is left out.
---@param source string
---@return any value
---@return string? problem
function json.decode(source)
  if source:find("\0", 1, true) then return nil, "it holds a NUL" end -- which lua-cjson takes for the end
  local ok, value = pcall(function()
    return tidy(cjson.decode(source))
  end)
  if not ok then return nil, (tostring(value):gsub("^.-json[^:]*:%d+: ", "")) end
  return value
end

return json
