-- A download on the plain channel, whose every archive holds the input's lines: a letter for an entry's type, its
-- path, and after > a link's target. What reaches the sink is a tree, and nothing in it lies below a link.
local Plain = require "moonpit.channel.plain"
local Policy = require "moonpit.policy"
local errors = require "moonpit.errors"
local host = require "moonpit.base.host"
local paths = require "moonpit.base.paths"
local tree = require "moonpit.tree"

local FLAGS = { d = "5", l = "2", h = "1", p = "6" }

local function nothing() end

--- Written here, since the library's own writer makes no hard links.
local function tar_entry(letter, path, target)
  local flag = FLAGS[letter] or "0"
  local size = flag == "0" and 2 or 0
  local front = ("c100c8c8c8c12c12"):pack(path:sub(1, 100), "755", "0", "0", tostring(size), "0")
  local back = ("c1c100c255"):pack(flag, target:sub(1, 100), "ustar\00000")
  local sum = 8 * 32
  for _, byte in ipairs { (front .. back):byte(1, -1) } do
    sum = sum + byte
  end
  return front .. ("%06o\0 "):format(sum) .. back .. (size > 0 and ("c512"):pack("hi") or "")
end

local function channel_with(archive)
  local backend, requests = { hides_from_archive = nothing }, 0
  function backend.misreads_path(_, path)
    return path:find("%?") ~= nil
  end
  function backend.stat_path()
    return { type = "directory", mode = 0 }
  end
  function backend.get_archive()
    requests = requests + 1
    assert(requests <= 1 + #archive // 512 * 50, "it asks the engine without end")
    local spool = host.spool()
    host.write(spool, archive .. ("\0"):rep(1024), "the archive")
    spool:rewind()
    return spool
  end
  return Plain.new({ client = { backend = backend }, require_running = nothing }, nil, "of a test")
end

local function download(channel, root)
  local kinds, sink = {}, { leave = nothing, finish = nothing }
  function sink.add(_, entry, read)
    assert(entry.path == "" or paths.descends(entry.path) and kinds[paths.split(entry.path)] == "directory", entry.path)
    kinds[entry.path] = entry.type
    local size = 0
    for bytes in entry.type == "file" and read or nothing do
      size = size + #bytes
    end
    assert(entry.type ~= "file" or size == entry.size, "content of another size")
  end
  local settings = { root = root, direction = "download", excluded = {}, max_bytes = 999, max_entries = 99 }
  settings.policy = Policy.new({}, nothing)
  return errors.attempt(tree.copy, channel:source(root, {}, 999), sink, settings)
end

return {
  seeds = {
    "dw\ndw/a\nfw/a/b\nlw/c>a/b",
    "dw\nfw/a\nhw/b>w/a",
    "hw>w",
    "dw\nlw/?",
    "dw\nlw/?>?/?/?/?/?/?/?/?/?/?/?/?",
    "dw\ndw/?\nfw/?/a",
    "dw\nlw/?>a\nfw/?/../b",
  },
  run = function(bytes)
    local entries = {}
    for letter, path, target in bytes:sub(1, 300):gmatch("([^\n])([^\n>]*)>?([^\n]*)") do
      table.insert(entries, tar_entry(letter, path, target))
    end
    download(channel_with(table.concat(entries)), "/w")
    download(channel_with(table.concat(entries)), "/w/?")
  end,
}
