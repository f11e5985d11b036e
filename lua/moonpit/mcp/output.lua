-- Long output: its two ends for the model, and the rest in a file in the sandbox.
local Output = require "moonpit.sandbox.output"
local core = require "moonpit.core"
local limits = require "moonpit.mcp.limits"
local paths = require "moonpit.base.paths"
local text = require "moonpit.base.text"

local output = { MAX_SAVED = 8 << 20, MAX_FILES = 16 }

local FOLDERS = { "/tmp/moonpit-output", ".moonpit-output" } -- the second, for when /tmp is read-only or refused

---@param place moonpit.mcp.Place
---@param bytes string
---@return string? path
---@return moonpit.Error?
local function save(place, bytes)
  local name, written, err = text.hex(core.random(4)) .. ".log", nil, nil
  for _, folder in ipairs(FOLDERS) do
    written, err = place.box:write(paths.join(folder, name), bytes)
    if written then
      table.insert(place.saved, written.path)
      if #place.saved > output.MAX_FILES then place.box:delete(table.remove(place.saved, 1)) end
      return written.path
    end
  end
  return nil, err
end

---@param place moonpit.mcp.Place
---@param bytes string up to MAX_SAVED
---@param total integer what was written, of which `bytes` may lack the middle
---@param cap integer
---@return string shown
---@return string? note
function output.fit(place, bytes, total, cap)
  if #bytes <= cap then return bytes end
  local ends = Output.new(cap, cap // 2)
  ends:add(bytes)
  local shown, path, err = ends:finish(total), save(place, bytes)
  local note = ("the output was %d bytes, so only its head and tail are shown; "):format(math.max(total, #bytes))
  if err then return shown, note .. ("the rest could not be saved (%s), so print less"):format(err.message) end
  local half = limits.size(output.MAX_SAVED // 2)
  local kept = total > output.MAX_SAVED and ("its first and last %s are"):format(half) or "all of it is"
  return shown, note .. ("%s in %s, which you can read or grep"):format(kept, path)
end

--- As many whole lines as fit.
---@param lines string[]
---@param cap integer
---@return string
---@return integer count
function output.first_lines(lines, cap)
  local count = 0
  while lines[count + 1] and (count == 0 or #lines[count + 1] < cap) do
    count = count + 1
    cap = cap - #lines[count] - 1
  end
  return table.concat(lines, "\n", 1, count), count
end

return output
