-- Lua values as a person would write them. Strings may come from a sandbox, so control characters are spelled out.
local core = require "moonpit.core"
local text = require "moonpit.base.text"

local pretty = {}

local WIDTH, MAX_DEPTH, MAX_ITEMS = 100, 6, 200
local KEYWORDS =
  " and break do else elseif end false for function goto if in local nil not or repeat return then true until while "

--- Printable, with its lines and tabs kept.
---@param bytes string
---@return string
function pretty.text(bytes)
  return (bytes:gsub("[^\n\t]+", text.printable))
end

---@param key any
---@return boolean
function pretty.is_name(key)
  return type(key) == "string"
    and key:find("^[A-Za-z_][A-Za-z0-9_]*$") ~= nil
    and not KEYWORDS:find(" " .. key .. " ", 1, true)
end

---@param left any
---@param right any
---@return boolean
local function in_order(left, right)
  if type(left) ~= type(right) then return core.precedes(type(left), type(right)) end
  if type(left) == "number" then return left < right end
  return core.precedes(tostring(left), tostring(right))
end

---@param value any
---@param indent string
---@param inside table<table, true>
---@return string
local function render(value, indent, inside)
  if type(value) == "string" then return '"' .. text.printable((value:gsub('["\\]', "\\%0"))) .. '"' end
  local meta = getmetatable(value)
  if type(value) ~= "table" or type(meta) == "table" and meta.__tostring then return text.printable(tostring(value)) end
  if inside[value] then return "<cycle>" end
  if #indent >= 2 * MAX_DEPTH then return "{ ... }" end

  local keys, items, position = {}, {}, 1
  for key in pairs(value) do
    keys[#keys + 1] = key
  end
  table.sort(keys, in_order)
  inside[value] = true
  for index = 1, math.min(#keys, MAX_ITEMS) do
    local key, deeper = keys[index], indent .. "  "
    local label = key == position and ""
      or (pretty.is_name(key) and key or "[" .. render(key, deeper, inside) .. "]") .. " = "
    items[index], position = label .. render(value[key], deeper, inside), position + (key == position and 1 or 0)
  end
  inside[value] = nil
  if #keys > MAX_ITEMS then items[#items + 1] = ("... %d more"):format(#keys - MAX_ITEMS) end

  local line = #items == 0 and "{}" or "{ " .. table.concat(items, ", ") .. " }"
  if #indent + #line <= WIDTH and not line:find("\n") then return line end
  return "{\n  " .. indent .. table.concat(items, ",\n  " .. indent) .. ",\n" .. indent .. "}"
end

--- A string on its own is shown as text.
---@param value any
---@return string
function pretty.show(value)
  if type(value) == "string" and value ~= "" then return (pretty.text(value):gsub("\n$", "")) end
  return render(value, "", {})
end

return pretty
