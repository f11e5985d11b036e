-- How a workspace differs from a snapshot, and the fewest steps that make it equal.
local file_error = require "moonpit.base.file_error"
local loop = require "moonpit.loop"
local paths = require "moonpit.base.paths"

---@class moonpit.Plan
---@field wanted table<string, moonpit.Entry> by path
---@field changed string[]
---@field unreadable moonpit.SurveyedEntry[] folders
---@field private present table<string, true> wanted, and there in some form
---@field private stale table<string, true> wanted, and there in a form that must go
---@field private doomed moonpit.SurveyedEntry[] everything that must go, parents first
---@field private adjusted moonpit.Entry[] files that need only a mode or a time
---@field private folders moonpit.Entry[] those that are there, parents first
---@field private holds table<string, true> folders with something in them that is left alone
local Plan = {}
Plan.__index = Plan

local OWNER_ALL, OWNER_LIST = tonumber("700", 8), tonumber("500", 8)

---@param wanted table<string, moonpit.Entry>
---@param root moonpit.Entry as it is now
---@return moonpit.Plan
function Plan.new(wanted, root)
  local self = { wanted = wanted, changed = {}, unreadable = {}, present = { [""] = true } }
  self.stale, self.doomed, self.adjusted, self.folders, self.holds = {}, {}, {}, { root }, {}
  return setmetatable(self, Plan)
end

---@param path string
function Plan:leave_alone(path)
  self.present[path] = true
  while path ~= "" do
    path = paths.split(path)
    self.holds[path] = true
  end
end

---@param live moonpit.Entry
---@param wanted moonpit.Entry
---@return boolean
local function same_time(live, wanted)
  return wanted.implied or live.seconds == wanted.seconds and live.nanoseconds == wanted.nanoseconds
end

---@param live moonpit.SurveyedEntry
---@param wanted moonpit.Entry
---@return boolean
local function same_content(live, wanted)
  if live.type ~= wanted.type then return false end
  return live.type == "directory" or not live.problem and live.digest == wanted.digest and live.target == wanted.target
end

--- Takes in one entry of the workspace.
---@param live moonpit.SurveyedEntry
function Plan:compare(live)
  local path, wanted = live.path, self.wanted[live.path]
  if live.type == "directory" then
    table.insert(self.folders, live)
    if live.problem or live.mode & OWNER_LIST ~= OWNER_LIST then table.insert(self.unreadable, live) end
  end
  if not wanted then return table.insert(self.doomed, live) end
  self.present[path] = true
  local intact, same_mode = same_content(live, wanted), live.type == "symlink" or live.mode == wanted.mode
  if not (intact and same_mode) then table.insert(self.changed, path) end
  if intact and (live.type == "directory" or same_mode and same_time(live, wanted)) then return end
  if intact and live.type == "file" and live.private_inode then return table.insert(self.adjusted, wanted) end
  self.stale[path] = true
  table.insert(self.doomed, live)
end

--- The three lists, each in the order of a walk. A folder that stays for what is left alone in it is not `added`.
---@param order string[] the wanted paths
---@return { added: string[], changed: string[], removed: string[] }
function Plan:differences(order)
  local added, removed, unknown = {}, {}, {}
  for _, live in ipairs(self.doomed) do
    if not (self.wanted[live.path] or self.holds[live.path]) then table.insert(added, live.path) end
  end
  for _, folder in ipairs(self.unreadable) do
    unknown[folder.path] = folder.problem
  end
  for _, path in ipairs(order) do
    if not self.present[path] then
      unknown[path] = unknown[paths.split(path)]
      if not unknown[path] then table.insert(removed, path) end
    end
    loop.pause()
  end
  return { added = added, changed = self.changed, removed = removed }
end

--- What is to be removed, each with all below it, and the folders that this or a write will touch.
---@private
---@param root string
---@return moonpit.Entry[] removals
---@return table<string, true> touched
function Plan:removals(root)
  local removals, touched, going = {}, {}, {}
  for _, live in ipairs(self.doomed) do
    local path, parent = live.path, paths.split(live.path)
    if self.holds[path] and self.wanted[path] then
      local advice = "is not a folder in the snapshot, and holds something mounted or excluded; move that away"
      error(file_error.new("conflict", paths.join(root, path), advice))
    elseif not self.holds[path] then
      if not going[parent] then table.insert(removals, live) end
      going[path], touched[parent] = true, true
    end
    loop.pause()
  end
  for path in pairs(self.wanted) do
    if not self.present[path] then touched[paths.split(path)] = true end
    loop.pause()
  end
  return removals, touched
end

--- Gives each folder its mode and time, children first, since a mode may shut the way to them.
---@private
---@param sink moonpit.GuestSink
---@param order string[]
---@param touched table<string, true>
---@param on_refusal fun(entry: moonpit.Entry)
function Plan:finish_folders(sink, order, touched, on_refusal)
  local before = {}
  for _, folder in ipairs(self.folders) do
    before[folder.path] = folder
    local opened = touched[folder.path] and folder.mode & OWNER_ALL ~= OWNER_ALL
    if opened and self.holds[folder.path] and not self.wanted[folder.path] then
      sink:set_attributes(folder, folder.mode)
    end
  end
  for index = #order, 1, -1 do
    local wanted, live = self.wanted[order[index]], before[order[index]]
    if wanted.type == "directory" then
      local same_mode = live and live.mode == wanted.mode
      if not (same_mode and same_time(live, wanted)) or touched[wanted.path] then
        sink:set_attributes(wanted, wanted.mode, not same_mode and on_refusal or nil)
      end
    end
    loop.pause()
  end
end

--- Writes what is missing, and reads no more of the archive than that needs.
---@private
---@param sink moonpit.GuestSink
---@param archive moonpit.Archive
---@param order string[]
---@return integer written files and links
function Plan:write_missing(sink, archive, order)
  local missing, written = {}, 0
  for _, path in ipairs(order) do
    if self.stale[path] or not self.present[path] then
      missing[path] = true
    elseif self.wanted[path].type == "directory" then
      missing[path] = false -- only passed through
    end
    loop.pause()
  end
  archive:source(missing)(function(stored, read)
    loop.pause()
    if not missing[stored.path] then return end
    sink:add(self.wanted[stored.path], read)
    if stored.type ~= "directory" then written = written + 1 end
  end)
  return written
end

--- Every step is safe to repeat, so a restore that was cut short can be run again.
---@param sink moonpit.GuestSink
---@param archive moonpit.Archive
---@param order string[]
---@param on_refusal fun(entry: moonpit.Entry) hears of a mode that could not be set
---@return integer written files and links
function Plan:carry_out(sink, archive, order, on_refusal)
  local removals, touched = self:removals(sink.root)
  for _, folder in ipairs(self.folders) do
    local shut = folder.mode & OWNER_ALL ~= OWNER_ALL
    if shut and touched[folder.path] then sink:set_attributes(folder, folder.mode | OWNER_ALL) end
  end
  for _, live in ipairs(removals) do
    sink:remove(live) -- never overwritten, which would reach through a link
  end
  sink:finish()
  local written = self:write_missing(sink, archive, order)
  for _, wanted in ipairs(self.adjusted) do
    sink:set_attributes(wanted, wanted.mode, on_refusal)
  end
  self:finish_folders(sink, order, touched, on_refusal)
  sink:finish()
  return written
end

return Plan
