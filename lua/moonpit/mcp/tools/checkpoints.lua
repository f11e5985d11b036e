-- The tools that save the working directory and put it back. A checkpoint is a host file without a name, so the
-- model's name for it is only a key, and nothing is left behind however the server ends.
local file_error = require "moonpit.base.file_error"
local host = require "moonpit.base.host"
local limits = require "moonpit.mcp.limits"
local loop = require "moonpit.loop"
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

local MAX_COUNT, MAX_BYTES = 16, 2 << 30
local ARCHIVE = "checkpoint.tar.zst"
local NAME = { "name", type = "string", default = "latest", description = "The checkpoint's name" }

---@param saved table<string, moonpit.core.Descriptor>
---@return string
local function names_in(saved)
  local names = tables.keys(saved)
  for index, name in ipairs(names) do
    names[index] = text.quote(name)
  end
  return table.concat(names, ", ")
end

---@param saved table<string, moonpit.core.Descriptor>
---@param name string
local function require_room(saved, name)
  if saved[name] or #tables.keys(saved) < MAX_COUNT then return end
  error(("there are %d checkpoints, which is the most; reuse one of %s"):format(MAX_COUNT, names_in(saved)), 0)
end

---@param saved table<string, moonpit.core.Descriptor>
---@param name string
---@return moonpit.Store
local function store_for(saved, name)
  local store = {}
  function store.save(_, read)
    local file = host.spool()
    local _ <close> = tables.guard(function()
      if file then file:close() end
    end)
    for bytes in read do
      host.write(file, bytes, ARCHIVE)
      loop.pause()
    end
    require_room(saved, name)
    saved[name], file = file, saved[name]
    return true
  end
  function store.load(_, write)
    local file, offset = saved[name], 0
    while saved[name] == file do
      file_error.on_host(ARCHIVE, file:rewind(offset)) -- another rollback may be reading it too
      local bytes = file_error.on_host(ARCHIVE, file:read(host.CHUNK))
      if not bytes then return true end
      offset = offset + #bytes
      write(bytes)
      loop.pause()
    end
    return nil, "it was replaced meanwhile"
  end
  return store
end

---@param skipped { path: string }[]?
---@return string[] notes
local function left_alone(skipped)
  local paths = {}
  for index, entry in ipairs(skipped or {}) do
    paths[index] = text.quote(entry.path or tostring(entry))
  end
  return { paths[1] and "left out: " .. limits.some_of(paths) or nil }
end

---@param session moonpit.mcp.Session
---@return moonpit.mcp.Tool[]
return function(session)
  if not session.settings.checkpoints then return {} end
  local saved = session.checkpoints

  local checkpoint = {
    name = "checkpoint",
    description = "Save the files of the working directory, but no processes and no mounts below it. A name that is "
      .. ("in use is replaced. There can be %d, of up to %s each."):format(MAX_COUNT, limits.size(MAX_BYTES)),
    parameters = { NAME },
  }
  function checkpoint.run(place, arguments)
    require_room(saved, arguments.name)
    local result = assert(place.box:snapshot(ARCHIVE, { store = store_for(saved, arguments.name), max_bytes = MAX_BYTES }))
    local words = ("saved %d files, %s, as %s"):format(result.files, limits.size(result.bytes), text.quote(arguments.name))
    return { text = words, notes = left_alone(result.skipped) }
  end

  local rollback = {
    name = "rollback",
    description = "Make the working directory equal to a checkpoint. Later changes are lost, and newer files deleted.",
    parameters = { NAME },
  }
  function rollback.run(place, arguments)
    if not saved[arguments.name] then
      local advice = next(saved) and "choose from " .. names_in(saved) or "make one with checkpoint"
      return { text = ("there is no checkpoint %s; %s"):format(text.quote(arguments.name), advice), failed = true }
    end
    local undone = assert(place.box:restore(ARCHIVE, { store = store_for(saved, arguments.name) }))
    local words = "rolled back to %s: %d deleted, %d changed back, %d brought back"
    words = words:format(text.quote(arguments.name), #undone.added, #undone.changed, #undone.removed)
    return { text = words, notes = left_alone(undone.skipped) }
  end

  return { checkpoint, rollback }
end
