-- An engine's description of a container, its list of them, and its statistics give sound values or an error object.
local containers = require "moonpit.docker.containers"
local errors = require "moonpit.errors"
local Api = require "moonpit.docker.api"

local function check_state(state)
  assert(type(state.id) == "string" and type(state.name) == "string" and type(state.labels) == "table", "no identity")
  assert(type(state.status) == "string", "no status")
  assert(type(state.working_dir or "") == "string" and type(state.user or "") == "string", "a setting is no text")
end

return {
  seeds = {
    '{"Id":"a","Name":"/n","Created":"2024-01-02T03:04:05Z","Config":{"Labels":{"a":"b"},"Image":"i","User":"u",'
      .. '"WorkingDir":"/w"},"State":{"Status":"exited","ExitCode":1,"StartedAt":"2024-01-02T03:04:05.6+01:00"}}',
    '[{"Id":"a","Names":["/n"],"State":"running","Status":"Up 2 hours","Labels":{},"Created":1}]',
    '{"memory_stats":{"usage":9,"limit":9,"stats":{"inactive_file":1}},"cpu_stats":{"cpu_usage":{"total_usage":1}},'
      .. '"pids_stats":{"current":1}}',
    '{"Id":"a","Name":1,"Config":{"Labels":1,"User":1},"State":{"Status":"a"},"memory_stats":1,"pids_stats":1}',
  },
  run = function(bytes)
    local api = {}
    function api.call()
      return { status = 200, body = bytes, headers = {} }
    end
    function api.get()
      return Api.decode(api.call())
    end
    local state = errors.attempt(containers.inspect, api, "a")
    if state then check_state(state) end
    for _, listed in ipairs(errors.attempt(containers.list, api, "a=b") or {}) do
      check_state(listed)
    end
    for name, figure in pairs(errors.attempt(containers.stats, api, "a") or {}) do
      assert(type(figure) == "number", name)
    end
  end,
}
