-- Carries out a plan, and takes back what was done if a step fails or the task is cancelled.
local Plan = require "moonpit.workspace.patch.plan"
local errors = require "moonpit.errors"
local file_error = require "moonpit.base.file_error"
local host = require "moonpit.base.host"
local loop = require "moonpit.loop"
local paths = require "moonpit.base.paths"
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

--- Each undo is noted before its step and looks at what is there, since a broken connection leaves that open.
---@class moonpit.Commit
---@field channel fun(): moonpit.GuestChannel reconnects if need be
---@field undos { path: string, action: fun() }[]
---@field set_aside string[]
local Commit = {}
Commit.__index = Commit

local MAX_FILE = 256 << 20

---@param path string
---@param action fun()
function Commit:on_failure(path, action)
  self.undos[#self.undos + 1] = { path = path, action = action }
end

--- A file to delete is renamed until the end, which keeps its owner, its links and its space.
---@param file moonpit.PlannedFile
function Commit:remove(file)
  local aside = paths.join(paths.split(file.path), host.temporary_name())
  self:on_failure(file.path, function()
    if Plan.look(self.channel(), aside) then self.channel():rename(aside, file.path, false) end
  end)
  self.channel():rename(file.path, aside, false)
  self.set_aside[#self.set_aside + 1] = aside
  local changed = self.channel():stat(aside).type == "directory"
    or file.version and self.channel():read_file(aside, MAX_FILE) ~= file.before.content
  if changed then error(file_error.new("conflict", file.path)) end
end

---@param folder string
function Commit:note_missing_folders(folder)
  local entry, err = errors.attempt(self.channel().stat, self.channel(), folder)
  if entry or err.code ~= "file_not_found" or folder == "/" then return end
  self:note_missing_folders((paths.split(folder)))
  self:on_failure(folder, function()
    local channel = self.channel()
    if Plan.look(channel, folder) and #channel:list(folder, 1) == 0 then channel:remove(folder) end
  end)
end

--- After a conflict the file is somebody else's, and nothing is undone.
---@param file moonpit.PlannedFile
---@param settings moonpit.WriteSettings
---@param undo fun(content: string, version: integer)
function Commit:write(file, settings, undo)
  local refused = false
  self:on_failure(file.path, function()
    if not refused and Plan.look(self.channel(), file.path) then
      undo(self.channel():read_file(file.path, MAX_FILE, true))
    end
  end)
  local channel = self.channel()
  local _, err = errors.attempt(channel.write_file, channel, file.path, file.after.content, settings)
  refused = err ~= nil and (err.code == "conflict" or err.code == "already_exists")
  if err then error(err) end
end

---@param file moonpit.PlannedFile
function Commit:create(file)
  self:note_missing_folders((paths.split(file.path)))
  self:write(file, { exclusive = true, mode = file.after.mode }, function(content)
    if content ~= file.after.content then error(file_error.new("conflict", file.path)) end
    self.channel():remove(file.path)
  end)
end

---@param file moonpit.PlannedFile
function Commit:update(file)
  local before, after = assert(file.before), assert(file.after)
  local new_mode = after.mode ~= before.mode and after.mode or nil
  if after.content == before.content and not new_mode then return end
  self:write(file, { version = file.version, mode = new_mode }, function(content, version)
    if content == before.content and (not new_mode or self.channel():stat(file.path, true).mode == before.mode) then
      return
    end
    if content ~= after.content then error(file_error.new("conflict", file.path)) end
    self.channel():write_file(file.path, before.content, { version = version, mode = new_mode and before.mode })
  end)
end

---@param err any what stopped the patch, which is told of anything that could not be put back
function Commit:roll_back(err)
  local _ <close> = loop.shield()
  local left, hopeless = {}, false
  for index = #self.undos, 1, -1 do
    local undo = self.undos[index]
    local failure = hopeless or select(2, errors.attempt(undo.action))
    if failure then left[#left + 1] = undo.path end
    hopeless = hopeless or failure and not failure:is("FileError") -- or each of the rest would wait as long
  end
  if not (left[1] and errors.is(err)) then return end
  local note = "%s; %d of the patch's paths could not be put back, so check them, starting with %s"
  err.message, err.unrestored = note:format(err.message, #left, text.quote(left[1])), left
end

--- A step is never cut in half; a cancellation is taken between two.
---@param step fun(commit: moonpit.Commit, file: moonpit.PlannedFile)
---@param file moonpit.PlannedFile
function Commit:run(step, file)
  do
    local _ <close> = loop.shield()
    step(self, file)
  end
  loop.pause()
end

---@param channel fun(): moonpit.GuestChannel
---@param files moonpit.PlannedFile[]
return function(channel, files)
  local self = setmetatable({ channel = channel, undos = {}, set_aside = {} }, Commit)
  local guard <close> = tables.guard(function(err)
    self:roll_back(err)
  end)
  for _, file in ipairs(files) do
    if file.before and file.removed then self:run(self.remove, file) end
  end
  for _, file in ipairs(files) do
    if file.after and file.after ~= file.before then
      self:run(file.before and not file.removed and self.update or self.create, file)
    end
  end
  guard.action = nil
  local _ <close> = loop.shield()
  errors.attempt(function() -- the patch is in, whatever becomes of these
    for _, path in ipairs(self.set_aside) do
      channel():remove(path)
    end
  end)
end
