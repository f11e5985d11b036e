-- A snapshot that has been opened and found whole and safe, with the hash of each of its files.
local archives = require "moonpit.tree.archive"
local core = require "moonpit.core"
local format = require "moonpit.workspace.format"
local host = require "moonpit.base.host"
local stores = require "moonpit.workspace.store"
local tables = require "moonpit.base.tables"

---@class moonpit.SnapshotReference
---@field name string an absolute host path, or a name in a store
---@field sha256 string
---@field in_store boolean

---@class moonpit.Snapshot
---@field archive moonpit.Archive whose files have a `digest`
---@field record moonpit.SnapshotRecord
---@field reference moonpit.SnapshotReference
---@field largest integer the size of its largest file
local Snapshot = {}
Snapshot.__index = Snapshot

local ENTRY_OVERHEAD = 12 << 10 -- of a tar's headers, with the longest name and target

---@param options moonpit.SnapshotOptions
---@return { max_bytes: integer, max_entries: integer }
function Snapshot.limits(options)
  local function limit(value, default)
    return value == false and math.maxinteger or math.tointeger(value) or default
  end
  return {
    max_bytes = limit(options.max_bytes, archives.MAX_BYTES),
    max_entries = limit(options.max_entries, archives.MAX_ENTRIES),
  }
end

---@param name string
---@param sha256 string
---@param store moonpit.Store?
---@return moonpit.SnapshotReference
function Snapshot.reference_to(name, sha256, store)
  if store then return { name = name, sha256 = sha256, in_store = true } end
  return {
    name = name:sub(1, 1) == "/" and name or host.real_path(".") .. "/" .. name,
    sha256 = sha256,
    in_store = false,
  }
end

--- For a `<close>` variable.
---@param name string
---@param options moonpit.SnapshotOptions
---@return moonpit.Snapshot
function Snapshot.open(name, options)
  local limits, largest = Snapshot.limits(options), 0
  local most = limits.max_bytes + (limits.max_entries + 1.0) * ENTRY_OVERHEAD + format.MAX_RECORD
  local file = stores.load(options.store, name, most)
  local guard <close> = tables.guard(function()
    file:close()
  end)
  local record, sha256 = format.verify_file(file, name, most)
  local function inspect(entry, read)
    if entry.type ~= "file" or entry.digest then return end -- a hard link has its first name's
    local digest <close> = core.sha256()
    for bytes in read do
      digest:add(bytes)
    end
    entry.digest, largest = digest:finish(), math.max(largest, entry.size)
  end
  local archive = archives.open(name, tables.merge(limits, { inspect = inspect }), file)
  guard.action = nil
  local reference = Snapshot.reference_to(name, sha256, options.store)
  return setmetatable({ archive = archive, record = record, reference = reference, largest = largest }, Snapshot)
end

function Snapshot:__close()
  self.archive:close()
end

return Snapshot
