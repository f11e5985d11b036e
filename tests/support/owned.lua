-- Containers that a test makes outside a managed scope.
local Api = require "moonpit.docker.api"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local owned = {}

--- For a `<close>` variable: `.name` is a fresh name, and the container that has it goes when the scope ends.
function owned.name(client, name)
  name = name or support.unique("moonpit-test")
  local guard = tables.guard(function()
    local state = client.backend:find(name)
    if state then client.backend:remove(state.id) end
  end)
  guard.name = name
  return guard
end

--- Starts a BusyBox container as another program would, and returns it as moonpit finds it.
function owned.foreign(client, name, labels, host_config)
  local body = {
    Image = support.BUSYBOX,
    Cmd = { "sleep", "600" },
    StopSignal = "SIGKILL",
    Labels = labels,
    HostConfig = tables.merge({ NetworkMode = "none" }, host_config),
  }
  local response = client.backend.api:call("POST", "/containers/create", { query = { name = name }, json = body })
  client.backend:act(Api.created_id(response), "start")
  return support.must(moonpit.provisioner(client):find(name))
end

return owned
