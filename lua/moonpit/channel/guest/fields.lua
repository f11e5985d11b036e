-- Fields that several requests share.
local paths = require "moonpit.base.paths"

local fields = { STAT = "I4I4I4i8i8I4", MAX_PATH = 4352 }

local ENTRY = "<" .. fields.STAT .. "s4"

--- A counted list of texts.
---@param texts string[]
---@return string
function fields.texts(texts)
  return ("<I4"):pack(#texts) .. table.concat(texts, "\0") .. (#texts > 0 and "\0" or "")
end

--- An entry from the fields of a stat and a link's target.
---@param stream moonpit.Stream
---@param path string
---@param payload string
---@param at integer
---@return moonpit.Entry
---@return integer after where the next field starts
function fields.entry(stream, path, payload, at)
  local mode, uid, gid, size, seconds, nanoseconds, target, after = stream:unpack(ENTRY, payload, at)
  if size < 0 or nanoseconds >= 1e9 or #path > fields.MAX_PATH or #target > fields.MAX_PATH then
    stream:reject("an impossible entry")
  end
  local kind = paths.type_of(mode)
  local entry = {
    path = path,
    type = kind,
    mode = mode & 4095,
    uid = uid,
    gid = gid,
    size = size,
    seconds = seconds,
    nanoseconds = nanoseconds,
    target = kind == "symlink" and target or nil,
  }
  return entry, after
end

--- A path from the guest that is to be joined to a folder.
---@param stream moonpit.Stream
---@param path string
---@return string
function fields.relative(stream, path)
  if #path > fields.MAX_PATH or not paths.descends(path) then stream:reject("a path that leaves its folder") end
  return path
end

return fields
