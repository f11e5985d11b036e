-- What the tests against a real cluster share. They look at it through kubectl, which is no part of moonpit.
local assert = require "luassert"
local json = require "moonpit.base.json"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local cluster = {
  SPEC = { image = support.BUSYBOX },
  ROLE = support.read_file("docs/kubernetes.md"):match("```yaml\n(.-)```"),
}

local Namespace = {}
Namespace.__index = Namespace

--- A namespace of a test's own, for a `<close>` variable.
function cluster.namespace()
  local self = setmetatable({ name = support.unique("moonpit-test"), scratch = support.scratch() }, Namespace)
  self:kubectl("create namespace " .. self.name)
  self:kubectl("wait --for=create serviceaccount/default --timeout=60s")
  return self
end

function Namespace:kubectl(words)
  local output, code = support.shell(("kubectl --namespace %s %s"):format(self.name, words))
  assert.equal(0, code, output)
  return output
end

--- Creates what a table, or YAML, describes.
function Namespace:create(object, path)
  local file = self.scratch.path .. "/object"
  support.write_file(file, type(object) == "table" and json.encode(object) or object)
  local raw = path and ("--raw /api/v1/namespaces/%s/%s"):format(self.name, path) or ""
  self:kubectl(("create %s -f %s"):format(raw, file))
end

function Namespace:get(what)
  return json.decode(self:kubectl("get -o json " .. what))
end

function Namespace:connect(options)
  return support.connect(tables.merge({ namespace = self.name }, options))
end

--- A new service account, which has the Role of this name if one is given.
function Namespace:account(role)
  local account = support.unique("account")
  self:kubectl("create serviceaccount " .. account)
  if role then
    self:kubectl(("create rolebinding %s --role %s --serviceaccount %s:%s"):format(account, role, self.name, account))
  end
  return account
end

--- A kubeconfig for such an account.
function Namespace:kubeconfig_for(role)
  local account = self:account(role)
  local config = json.decode(self:kubectl("config view --minify --flatten -o json"))
  config.users[1].user = { token = self:kubectl("create token " .. account):match("%S+") }
  config.preferences = nil
  local path = ("%s/%s.json"):format(self.scratch.path, account)
  support.write_file(path, json.encode(config))
  return path
end

function Namespace:__close()
  local _ <close> = self.scratch
  self:kubectl("delete pods --all --force --grace-period 0 --wait=false")
  self:kubectl("delete namespace --wait=false " .. self.name)
end

--- Options for `connect` with a create hook that changes the pod.
function cluster.adjusting(change, options)
  local function create(proceed, request)
    change(request.body)
    return proceed(request)
  end
  return tables.merge(options, { policy = { create = create } })
end

--- Starts a command that runs until something ends it, and returns its task once it has begun.
function cluster.keep_busy(box)
  local begun
  local task = moonpit.task(box.execute, box, "echo begun; sleep 600", {
    timeout = 300,
    on_output = function()
      begun = true
    end,
  })
  support.eventually(function()
    return begun
  end)
  return task
end

return cluster
