-- Works out in memory what each file will hold, so that a patch that does not fit touches nothing.
local errors = require "moonpit.errors"
local file_error = require "moonpit.base.file_error"
local rewrite = require "moonpit.workspace.patch.rewrite"

---@class moonpit.FileState
---@field content string? nil for a link or a file that has not been read
---@field mode integer?

---@class moonpit.PlannedFile
---@field path string
---@field before moonpit.FileState? nil if it does not exist
---@field after moonpit.FileState? the same table as `before` while it is unchanged
---@field version integer? of the content that was read
---@field is_link boolean?
---@field removed boolean? the original goes, whatever takes its place

---@class moonpit.PatchPlan
---@field files moonpit.PlannedFile[]
---@field private channel moonpit.GuestChannel
---@field private by_path table<string, moonpit.PlannedFile>
---@field private leaving table<string, true> the sources of git's renames
---@field private size integer
local Plan = {}
Plan.__index = Plan

local MAX_FILE, MAX_TOTAL = 64 << 20, 256 << 20
local NEW_FILE_MODE, READABLE, EXECUTABLE = tonumber("644", 8), tonumber("444", 8), tonumber("111", 8)

---@param channel moonpit.GuestChannel
---@param changes moonpit.Change[] with absolute paths
---@return moonpit.PlannedFile[]
function Plan.make(channel, changes)
  local self = setmetatable({ channel = channel, files = {}, by_path = {}, leaving = {}, size = 0 }, Plan)
  for _, change in ipairs(changes) do
    if change.action == "move" and change.simultaneous then self.leaving[change.from] = true end
  end
  for _, change in ipairs(changes) do
    self:add(change)
  end
  return self.files
end

--- What is at a path, or nil for nothing.
---@param channel moonpit.GuestChannel
---@param path string
---@return moonpit.Entry?
function Plan.look(channel, path)
  local entry, err = errors.attempt(channel.stat, channel, path)
  if err and err.code ~= "file_not_found" and err.code ~= "not_a_directory" then error(err) end
  return entry
end

---@private
---@param path string
---@return moonpit.PlannedFile
function Plan:file(path)
  if self.by_path[path] then return self.by_path[path] end
  local entry = Plan.look(self.channel, path)
  if entry and entry.type ~= "file" and entry.type ~= "symlink" then
    error(file_error.new(entry.type == "directory" and "is_directory" or "not_a_file", path))
  end
  local state = entry and { mode = entry.mode }
  local file = { path = path, before = state, after = state, is_link = entry and entry.type == "symlink" }
  self.files[#self.files + 1], self.by_path[path] = file, file
  return file
end

---@private
---@param content string
---@param path string
function Plan:count(content, path)
  self.size = self.size + #content
  if self.size > MAX_TOTAL then
    error(file_error.new("too_large", path, "takes the patch's files, old and new, past 256 MiB; split the patch"))
  end
end

---@private
---@param file moonpit.PlannedFile
---@param state moonpit.FileState?
---@return moonpit.FileState
function Plan:load(file, state)
  if not state then error(file_error.new("file_not_found", file.path)) end
  if state.content then return state end
  if file.is_link then state.mode = self.channel:stat(file.path, true).mode end
  state.content, file.version = self.channel:read_file(file.path, MAX_FILE, true)
  self:count(state.content, file.path)
  return state
end

---@private
---@param change moonpit.Change
function Plan:delete(change)
  local file = self:file(change.path)
  if not file.after then error(file_error.new("file_not_found", file.path)) end
  if change.hunks[1] and not select(2, rewrite(self:load(file, file.after).content, change.hunks, file.path)) then
    local advice = "has more lines than hunk 1 deletes with it; read the file, and make the patch again"
    local err = file_error.new("hunk_not_found", file.path, advice)
    err.hunk, err.line = 1, change.hunks[1].line
    error(err)
  end
  file.after, file.removed = nil, true
end

--- What a moved or copied file starts from.
---@private
---@param change moonpit.Change
---@return moonpit.FileState
function Plan:take_source(change)
  local source = self:file(assert(change.from))
  if source.is_link and not source.removed then
    error(file_error.new("not_a_file", source.path, "is a link, which a patch cannot move or copy; use rename"))
  end
  local state = self:load(source, change.simultaneous and source.before or source.after)
  if change.action == "move" then
    source.removed = true
    if source.after == state then source.after = nil end
  end
  return state
end

---@private
---@param change moonpit.Change
function Plan:add(change)
  if change.action == "delete" then return self:delete(change) end
  local file, base = self:file(change.path), nil
  if change.action == "update" or change.from == change.path then
    base = self:load(file, file.after)
  elseif file.after and change.overwrite then
    base = { content = "", mode = self:load(file, file.after).mode }
  elseif file.after and not (self.leaving[file.path] and file.after == file.before) then
    error(file_error.new("already_exists", file.path, "already exists; update it, or delete it earlier in the patch"))
  else
    base = change.from and self:take_source(change) or { content = "", mode = NEW_FILE_MODE }
  end
  local content, mode = rewrite(base.content, change.hunks, change.from or file.path), base.mode
  if change.executable ~= nil then mode = change.executable and mode | (mode & READABLE) >> 2 or mode & ~EXECUTABLE end
  self:count(content, file.path)
  file.after = { content = content, mode = mode }
end

return Plan
