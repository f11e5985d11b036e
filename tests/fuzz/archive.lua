local archive = require "moonpit.tree.archive"
local core = require "moonpit.core"
local errors = require "moonpit.errors"
local host = require "moonpit.base.host"
local paths = require "moonpit.base.paths"

local function pack(...)
  local writer <close> = assert(core.tar_writer())
  local bytes = ""
  for _, path in ipairs { ... } do
    local link = path:find("link$") and "a" or nil
    bytes = bytes .. writer:entry { path = path, target = link, mode = link and 41471 or 33188, size = link and 0 or 2 }
    bytes = bytes .. (link and "" or writer:write("hi"))
  end
  return bytes .. writer:finish()
end

local function zip(name)
  local fields = ("<I2I2I2I4I4I4I4I2I2"):pack(10, 0, 0, 0, 0xd8932aac, 2, 2, #name, 0)
  local entry, listed = "PK\3\4" .. fields .. name .. "hi", "PK\1\2\10\0" .. fields .. ("\0"):rep(14) .. name
  return entry .. listed .. "PK\5\6" .. ("<I4I2I2I4I4I2"):pack(0, 1, 1, #listed, #entry, 0)
end

return {
  seeds = { pack("a/b", "c", "a/d", "c"), pack("link", "link/x"), pack("../x"), zip("a/b") },
  run = function(bytes)
    local file = host.spool()
    host.write(file, bytes, "input")
    local opened <close> = errors.attempt(archive.open, "input", { max_bytes = 1 << 20, max_entries = 999 }, file)
    if not opened then return end
    local kinds = {}
    opened:source()(function(entry, read)
      assert(not kinds[entry.path], "a path came twice")
      assert(entry.path == "" or paths.descends(entry.path) and kinds[paths.split(entry.path)] == "directory")
      kinds[entry.path] = entry.type
      local size = 0
      for chunk in read do
        size = size + #chunk
      end
      assert(size == entry.size, "content of another size")
    end)
  end,
}
