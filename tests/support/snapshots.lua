-- For the specs of snapshots: a workspace as another program sees it, and tars made by hand.
local assert = require "luassert"
local support = require "tests.support"

local snapshots = {}

--- Runs a command that must succeed, and returns its output.
function snapshots.run(box, command, options)
  local result = box:execute(command, options)
  assert.equal(0, result.exit_code, result.output)
  return result.output
end

snapshots.LISTING = [[
export LC_ALL=C
find . -mindepth 1 -printf '%y %m %T@ %p -> %l\0' | sort -z | tr '\0' '\n'
find . -type f -print0 | sort -z | xargs -0r sha256sum]]

--- Every entry's type, mode, time, name, target and hash.
function snapshots.listing(box)
  return snapshots.run(box, snapshots.LISTING, { max_output_size = false })
end

--- A sandbox, a host file's name for a snapshot, and the client.
function snapshots.behaves(name, setting, body)
  support.in_sandbox(name, setting, function(box, client)
    local folder <close> = support.scratch()
    body(box, folder.path .. "/snapshot.tar", client, folder.path)
  end)
end

--- A tar of entries, each { name, type flag, content or target }.
function snapshots.tar(entries)
  local blocks = {}
  for index, entry in ipairs(entries) do
    local name, flag, body = entry[1], entry[2], entry[3] or ""
    local content = flag == "0" and body or ""
    local before = ("c100"):pack(name) .. ("0000755\0%07o\0%07o\0%011o\0%011o\0"):format(0, 0, #content, 1000)
    local after = ("c1c100c255"):pack(flag, flag == "0" and "" or body, "ustar\00000")
    local sum = 8 * 32
    for byte in (before .. after):gmatch(".") do
      sum = sum + byte:byte()
    end
    blocks[index] = before .. ("%06o\0 "):format(sum) .. after .. content .. ("\0"):rep(-#content % 512)
  end
  return table.concat(blocks) .. ("\0"):rep(1024)
end

return snapshots
