-- A sandbox folder as the source or the sink of a tree, through the guest.
local Pipeline = require "moonpit.channel.guest.pipeline"
local Stream = require "moonpit.channel.guest.stream"
local fields = require "moonpit.channel.guest.fields"
local file_error = require "moonpit.base.file_error"
local loop = require "moonpit.loop"
local paths = require "moonpit.base.paths"
local protocol = require "moonpit.channel.guest.protocol"

local OPERATION, FRAME = protocol.operation, protocol.frame

---@class moonpit.GuestChannel
local trees = {}

local OWNER_ALL = tonumber("700", 8)

---@param channel moonpit.GuestChannel
---@param path string
---@param root moonpit.Entry
---@param visit moonpit.Visit
local function send_file(channel, path, root, visit)
  local stream <close> = channel.connection:request(OPERATION.READ, ("<zI8B"):pack(path, math.maxinteger, 0))
  visit(root, function()
    local deadline = loop.deadline(channel.patience)
    local _, bytes = stream:next(deadline)
    if not bytes then stream:fields("", path, deadline) end
    return bytes
  end)
end

---@param channel moonpit.GuestChannel
---@param path string
---@param root moonpit.Entry
---@param excluded string[]
---@param visit moonpit.Visit
local function send_folder(channel, path, root, excluded, visit)
  local flags = protocol.walk.RECURSIVE | protocol.walk.CONTENTS
  local stream <close> =
    channel.connection:request(OPERATION.WALK, ("<zBI8"):pack(path, flags, math.maxinteger) .. fields.texts(excluded))
  local kind, payload
  local function advance()
    local deadline = loop.deadline(channel.patience)
    kind, payload = stream:next(deadline)
    if not kind then stream:fields("", path, deadline) end -- a failure must come before a file seems complete
  end
  local left = 0
  local function read()
    if kind ~= FRAME.DATA then return nil end
    local bytes = payload
    left = left - #bytes
    if left < 0 then stream:reject("more of a file than it has") end
    advance()
    return bytes
  end

  advance()
  visit(root, read)
  while kind do
    if kind ~= FRAME.ITEM then stream:reject("content outside a file") end
    local status, name, at = stream:unpack("<I4s4", payload)
    local entry = fields.entry(stream, fields.relative(stream, name), payload, at)
    if status ~= 0 then entry.problem = Stream.error_for(status, name).code end
    left = entry.type == "file" and entry.size or 0
    advance()
    visit(entry, read)
    while read() do -- what the visitor skipped
    end
  end
end

---@param path string a file or a folder; a link to one is followed
---@param excluded string[] compiled patterns, which the guest then does not send
---@return moonpit.Source
function trees:source(path, excluded)
  return function(visit)
    local root = self:stat(path, true)
    root.path = ""
    if root.type == "directory" then return send_folder(self, path, root, excluded, visit) end
    if root.type ~= "file" then error(file_error.new("not_a_file", path)) end
    send_file(self, path, root, visit)
  end
end

---@class moonpit.Identity: moonpit.Owner
---@field capabilities integer the effective ones, as bits

--- Who the guest runs as.
---@return moonpit.Identity
function trees:identity()
  local stream <close> = self.connection:request(OPERATION.IDENTITY, "")
  local uid, gid, capabilities = stream:fields("<I4I4I4", "/", loop.deadline(self.patience))
  return { uid = uid, gid = gid, capabilities = capabilities }
end

---@class moonpit.GuestSink: moonpit.Sink
---@field channel moonpit.GuestChannel
---@field root string
---@field pipeline moonpit.Pipeline
---@field made_root boolean?
---@field writing moonpit.Stream|false the latest file, which a failed allocation may keep out of the pipeline
local Sink = {}
Sink.__index = Sink

---@param stream moonpit.Stream
---@param path string
function Sink:expect(stream, path)
  self.pipeline:add(stream, function(status)
    if status ~= 0 then error(Stream.error_for(status, path)) end
  end)
end

--- A folder of another user's keeps its mode and time.
---@param entry moonpit.Entry
---@param mode integer
---@param on_refusal fun(entry: moonpit.Entry)?
function Sink:set_attributes(entry, mode, on_refusal)
  local arguments = ("<zI4i8I4"):pack(paths.join(self.root, entry.path), mode, entry.seconds, entry.nanoseconds)
  self.pipeline:add(self.channel.connection:request(OPERATION.ATTRIBUTES, arguments), function(status)
    if status ~= 0 and on_refusal then on_refusal(entry) end
  end)
end

--- Gives an entry that has been added to its `owner`.
---@param entry moonpit.Entry
function Sink:set_owner(entry)
  local path = paths.join(self.root, entry.path)
  local arguments = ("<zI4I4"):pack(path, entry.owner.uid, entry.owner.gid)
  self:expect(self.channel.connection:request(OPERATION.OWNER, arguments), path)
end

function Sink:add(entry, read)
  local channel, path = self.channel, paths.join(self.root, entry.path)
  local connection = channel.connection
  if entry.type == "symlink" then
    local arguments = ("<zzi8I4"):pack(path, entry.target, entry.seconds, entry.nanoseconds)
    self:expect(connection:request(OPERATION.SYMLINK, arguments), path)
  elseif entry.type == "directory" and entry.path == "" then
    self.made_root = channel:mkdir(path, entry.mode | OWNER_ALL)
  elseif entry.type == "directory" then
    self:expect(connection:request(OPERATION.MKDIR, ("<zI4"):pack(path, entry.mode | OWNER_ALL)), path)
    -- An earlier copy of a read-only folder is read-only too.
    if entry.mode & OWNER_ALL ~= OWNER_ALL then self:set_attributes(entry, entry.mode | OWNER_ALL) end
  else
    local settings =
      { mode = entry.mode, seconds = entry.seconds, nanoseconds = entry.nanoseconds, direct = true, force = true }
    local stream = channel:begin_write(path, entry.size, settings)
    self.writing = stream
    self:expect(stream, path)
    for bytes in read do
      stream:send(bytes, channel.patience)
      if stream.result then return self.pipeline:settle(0) end
    end
    stream:finish()
  end
end

--- A destination that was there keeps its mode.
function Sink:leave(entry)
  if entry.path ~= "" or self.made_root then self:set_attributes(entry, entry.mode) end
end

--- Call `finish` before anything takes its place: a folder goes in slices.
---@param entry { path: string }
function Sink:remove(entry)
  local path = paths.join(self.root, entry.path)
  self.pipeline:add(self.channel.connection:request(OPERATION.REMOVE, path .. "\0"), function(status)
    local err = status ~= 0 and Stream.error_for(status, path)
    if err and err.code ~= "file_not_found" then error(err) end
  end)
end

function Sink:finish()
  self.pipeline:settle(0)
end

function Sink:__close()
  local _ <close> = self.pipeline
  local _ <close> = self.writing
end

---@param path string
---@return moonpit.GuestSink
function trees:sink(path)
  return setmetatable({ channel = self, root = path, pipeline = Pipeline.new(self.patience), writing = false }, Sink)
end

return trees
