-- Writes to the host, where FOLDER is a tmpfs of 1 MiB and the temporary folder: moonpit run fill_host.lua HOST FOLDER
local moonpit = require "moonpit"

local host, folder = ...

local function contents()
  local pipe <close> = assert(io.popen(("cd %s && find . -type f -exec md5sum {} + | sort"):format(folder)))
  return pipe:read("a")
end

local client <close> = assert(moonpit.connect { host = host })
local box <close> = assert(moonpit.managed(client, { image = "moonpit-test/busybox" }))
local plain <close> = assert(moonpit.sandbox(box.container, { channel = "plain" }))
local CALLS = {
  { "file", box.download, box, "data", folder .. "/data" },
  { "tree", box.download, box, ".", folder },
  { "plain", plain.download, plain, "data", folder .. "/data" },
  { "snapshot", box.snapshot, box, folder .. "/saved.tar.gz" },
}

assert(box:write("data", "small"))
for _, call in ipairs(CALLS) do
  assert(call[2](table.unpack(call, 3)))
end
local before = contents()
assert(box:execute("head -c 2000000 /dev/urandom >data").exit_code == 0)
for _, call in ipairs(CALLS) do
  local _, err = call[2](table.unpack(call, 3))
  print(call[1], err.code, err.on_host, contents() == before and "unchanged" or contents())
end
