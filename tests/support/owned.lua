-- Containers that a test makes outside a managed scope.
local moonpit = require "moonpit"
local outside = require "tests.support.outside"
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

--- Starts a container as another program would, and returns it as moonpit finds it. `fields` is as for
--- `outside.create`, and its image is BusyBox unless given.
function owned.foreign(client, name, labels, fields)
  local id = outside.create(client, name, tables.merge({ image = support.BUSYBOX, labels = labels }, fields))
  client.backend:act(id, "start")
  return support.must(moonpit.provisioner(client):find(name))
end

return owned
