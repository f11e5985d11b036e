-- Kubeconfigs in scratch folders. Neither the user's own files nor the environment have a say.
local config = require "moonpit.kubernetes.config"
local json = require "moonpit.base.json"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local kubeconfig = {
  SERVER = "https://127.0.0.1:1",
  CERT = "-----BEGIN CERTIFICATE-----\nSECRET\n-----END CERTIFICATE-----",
  KEY = "-----BEGIN EC PRIVATE KEY-----\nSECRET\n-----END EC PRIVATE KEY-----",
}

local Home = {}
Home.__index = Home

--- For a `<close>` variable. `home.variables` is the whole environment.
function kubeconfig.home()
  local scratch = support.scratch()
  return setmetatable({ scratch = scratch, path = scratch.path, variables = { HOME = scratch.path } }, Home)
end

function Home:__close()
  local _ <close> = self.scratch
end

--- Gives the file's absolute path.
function Home:write(name, content)
  local path = self.path .. "/" .. name
  require("moonpit.base.host").make_folders(path:match("^(.*)/"))
  support.write_file(path, content)
  return path
end

function Home:load(options)
  return config.load(tables.merge({ service_account = self.path .. "/account" }, options), function(name)
    return self.variables[name]
  end)
end

--- Loads a file with one context, of this cluster and this user.
function Home:with(cluster, user)
  self:write(
    ".kube/config",
    json.encode {
      ["current-context"] = "main",
      contexts = { { name = "main", context = { cluster = "site", user = "me" } } },
      clusters = { { name = "site", cluster = tables.merge({ server = kubeconfig.SERVER }, cluster) } },
      users = { { name = "me", user = user or {} } },
    }
  )
  return self:load()
end

function kubeconfig.headers(cluster)
  return support.must(cluster:request()).headers
end

--- Asserts a failure whose message holds `words`, and nothing that a test marked as SECRET.
function kubeconfig.refuses(code, words, ...)
  local message = support.fails(code, ...).message
  assert(message:find(words, 1, true), ("%q is not in: %s"):format(words, message))
  assert(not message:find("SECRET"), "a secret is in: " .. message)
end

return kubeconfig
