-- The usual way to drive a container: the engine calls that agent-container-sandbox makes under deepagents, one exec
-- for each operation. They go through moonpit's own HTTP code, so the baseline does not pay for a Python client.
local Api = require "moonpit.docker.api"
local archive = require "moonpit.docker.archive"
local containers = require "moonpit.docker.containers"
local exec = require "moonpit.docker.exec"
local images = require "moonpit.docker.images"
local loop = require "moonpit.loop"

---@class Baseline
---@field api moonpit.Api
---@field id string
local Baseline = {}
Baseline.__index = Baseline

local READ = "python3 -c 'import base64, json, os, sys; print(json.dumps(open(sys.argv[1]).read()))' "
local MAKE_PARENTS = "python3 -c 'import base64, os, sys; os.makedirs(os.path.dirname(sys.argv[1]), exist_ok=True)' "

---@param argv string[]
---@return string output
---@return integer exit_code
function Baseline:exec(argv)
  local link <close>, exec_id = exec.start(self.api, self.id, { argv = argv })
  local parts, ended, deadline = {}, false, loop.deadline(60)
  link:listen {
    on_output = function(bytes)
      parts[#parts + 1] = bytes
    end,
    on_end = function()
      ended = true
      loop.notify(link)
    end,
  }
  while not ended do
    assert(loop.wait(link, deadline), "the baseline's exec did not end")
  end
  return table.concat(parts), exec.exit_code(self.api, exec_id, deadline)
end

--- For a `<close>` variable.
---@param client moonpit.Client
---@param image string
---@return Baseline
function Baseline.start(client, image)
  local api = client.backend.api
  assert(images.inspect(api, image))
  local limits = { Memory = 2 << 30, MemorySwap = 2 << 30, NanoCpus = 1000000000, PidsLimit = 512 }
  limits.NanoCpus = math.min(client.backend:info().NCPU, 2) * limits.NanoCpus
  limits.NetworkMode, limits.CapDrop, limits.SecurityOpt = "none", { "ALL" }, { "no-new-privileges" }
  local body = { Image = image, Entrypoint = { "sleep", "3600" }, WorkingDir = "/workspace", HostConfig = limits }
  local self =
    setmetatable({ api = api, id = Api.decode(api:call("POST", "/containers/create", { json = body })).Id }, Baseline)
  containers.act(api, self.id, "start")
  self:exec { "mkdir", "-p", "/workspace" }
  containers.inspect(api, self.id)
  self:exec { "timeout", "-k", "2", "5", "true" }
  self:exec { "python3", "-c", "" }
  return self
end

---@param command string
---@return string output
function Baseline:execute(command)
  local output, code = self:exec { "timeout", "-k", "2", "150", "sh", "-c", command }
  assert(code == 0, output)
  return output
end

---@param path string absolute
---@return string json
function Baseline:read(path)
  return self:execute(READ .. path)
end

---@param path string absolute
---@param content string
function Baseline:upload(path, content)
  local folder, name = path:match("^(.*)/(.*)$")
  self:exec { "mkdir", "-p", folder }
  self:exec { "test", "-d", path }
  assert(
    not archive.put(
      self.api,
      self.id,
      folder,
      archive.pack { { path = name, mode = tonumber("100644", 8), content = content } }
    )
  )
end

---@param path string absolute
---@param content string
function Baseline:write(path, content)
  self:execute(MAKE_PARENTS .. path)
  self:upload(path, content)
end

function Baseline:__close()
  containers.remove(self.api, self.id)
end

return Baseline
