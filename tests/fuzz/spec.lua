-- A spec, as JSON, is refused in words that name no line of Lua, or becomes a request that the engine can be sent.
local body = require "moonpit.docker.body"
local errors = require "moonpit.errors"
local json = require "moonpit.base.json"
local mounts = require "moonpit.docker.mounts"
local outline = require "moonpit.spec.outline"
local specs = require "moonpit.spec"

local API = { minor = 43, endpoint = { socket = "/engine.sock" }, get = function() end }

local function owner()
  return { uid = 1, gid = 1 }
end

return {
  seeds = {
    '{"image":"a/b:1","name":"n","cpus":0.5,"mem_limit":"1g","cap_add":["cap_chown"],"devices":["/dev/a:/dev/b:r"],'
      .. '"volumes":{"/a":{"bind":"/b","mode":"ro,z"}},"tmpfs":{"/t":"size=1m"},"env":{"A":"b"},"gpus":["0"]}',
    '{"image":"a","mounts":[{"type":"volume","target":"/v","options":{"o":"lowerdir=/a:/b,bind","device":"a"}},'
      .. '{"type":"tmpfs","target":"/t","size":"1m","mode":448}],"user":"1:1","labels":{"a":"b"},"shm_size":9}',
    '{"image":"a","network_mode":"bridge","exposed_ports":[80],"service":{"command":["a"],"port":80}}',
    '{"image":"a","egress":{"allow":["*.a.example:443"]},"pids_limit":false,"tmpfs":["/t"]}',
  },
  run = function(bytes)
    local given = json.decode(bytes)
    if type(given) ~= "table" then return end
    given.seccomp = nil -- it names a file of the host
    local ok, spec = pcall(specs.new, given)
    if not ok then return assert(not spec:find("^[%w/.]*moonpit[%w/._]*:%d+:"), spec) end
    outline.of(specs.new(spec))
    errors.attempt(mounts.on_host, API, spec)
    local built = errors.attempt(body.build, spec, { api = API, labels = {}, entrypoint = { "guest" }, owner = owner })
    if not built then return end
    assert(json.decode(json.encode(built)).Image == given.image, "another image")
    for _, mount in ipairs(body.mounts(built)) do
      assert(mount.target:byte() == 47, "a mount's target is not absolute")
    end
  end,
}
