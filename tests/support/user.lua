-- A user with a home and a PATH of the test's own, for whatever reads the docker CLI's settings.
local json = require "moonpit.base.json"
local support = require "tests.support"
local text = require "moonpit.base.text"
local uv = require "luv"

local User = {}
User.__index = User

local CLEARED = "DOCKER_CERT_PATH DOCKER_CONFIG DOCKER_CONTEXT DOCKER_TLS DOCKER_TLS_VERIFY REGISTRY_AUTH_FILE "
  .. "SSH_ASKPASS SSH_AUTH_SOCK XDG_CONFIG_HOME XDG_RUNTIME_DIR"

local function put(name, value)
  assert(value and uv.os_setenv(name, value) or uv.os_unsetenv(name))
end

--- For a `<close>` variable, which restores this process's environment. DOCKER_HOST is left as it is.
function User.new()
  local scratch = support.scratch()
  local self = setmetatable({ scratch = scratch, home = scratch.path, saved = {} }, User)
  for name in CLEARED:gmatch("%S+") do
    self:set(name, nil)
  end
  self:set("HOME", self.home)
  self:set("PATH", self.home .. "/bin:" .. os.getenv("PATH"))
  return self
end

function User:set(name, value)
  if self.saved[name] == nil then self.saved[name] = os.getenv(name) or false end
  put(name, value)
end

--- Writes a string, or a table as JSON, below the home. Returns the whole path.
function User:write(path, content)
  path = self.home .. "/" .. path
  support.shell("mkdir -p " .. support.quote(path:match("^(.*)/")))
  support.write_file(path, type(content) == "table" and json.encode(content) or content)
  return path
end

--- Puts a shell script on PATH.
function User:program(name, script)
  support.shell("chmod +x " .. support.quote(self:write("bin/" .. name, "#!/bin/sh\n" .. script .. "\n")))
end

--- Stores a context as `docker context create` does. Returns the folder for its TLS files, below the home.
function User:context(name, host, skip_verify)
  local description = { Name = name, Endpoints = { docker = { Host = host, SkipTLSVerify = skip_verify or false } } }
  self:write((".docker/contexts/meta/%s/meta.json"):format(text.sha256(name)), description)
  return (".docker/contexts/tls/%s/docker"):format(text.sha256(name))
end

--- How many processes have noted their id in ~/pids, and those of them that still exist, zombies included.
function User:processes()
  local count, left = 0, {}
  for pid in support.shell("cat " .. support.quote(self.home .. "/pids")):gmatch("(%d+)\n") do
    count = count + 1
    if uv.fs_stat("/proc/" .. pid) then table.insert(left, pid) end
  end
  return count, left
end

function User:__close()
  local _ <close> = self.scratch
  for name, value in pairs(self.saved) do
    put(name, value)
  end
end

return User
