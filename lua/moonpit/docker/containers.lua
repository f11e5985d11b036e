-- Containers that exist: their state, and changes to it.
local Api = require "moonpit.docker.api"
local errors = require "moonpit.errors"
local http = require "moonpit.net.http"
local json = require "moonpit.base.json"
local loop = require "moonpit.loop"

local containers = { REMOVAL_PATIENCE = 60 }

local STOP_GRACE = 5

--- What any backend says of a container.
---@class moonpit.ContainerState
---@field id string
---@field name string
---@field status string "created", "running", "paused", "exited", ...
---@field labels table<string, string>
---@field image string as it was asked for
---@field created_at integer? Unix time
---@field started_at integer?
---@field working_dir string?
---@field user string?
---@field exit_code integer?
---@field details table the engine's own description, which is the backend's business

--- RFC 3339 to Unix time, with no help from the host's time zone.
---@param stamp any
---@return integer?
local function unix_time(stamp)
  local year, month, day, hour, minute, second, zone =
    tostring(stamp):match("^(%d+)-(%d+)-(%d+)T(%d+):(%d+):(%d+)[.%d]*(.*)$")
  if not year or tonumber(year) < 1970 then return nil end
  local months = (month + 9) % 12 -- since March, so that a leap day comes last
  local years = year - months // 10
  local days = years * 365 + years // 4 - years // 100 + years // 400 + (months * 153 + 2) // 5 + day - 719469
  local sign, hours, minutes = zone:match("^([+-])(%d+):(%d+)$")
  local offset = sign and (sign .. "1") * (hours * 3600 + minutes * 60) or 0
  return math.tointeger(days * 86400 + hour * 3600 + minute * 60 + second - offset)
end

---@param value string?
---@return string?
local function unless_empty(value)
  return value ~= "" and value or nil
end

---@param id string an id, or a name
---@param action string?
---@return string
function containers.path(id, action)
  return "/containers/" .. http.escape(id) .. (action and "/" .. action or "")
end

---@param api moonpit.Api
---@param id string
---@return moonpit.ContainerState?
function containers.inspect(api, id)
  local details = api:get(containers.path(id, "json"))
  if not details then return nil end
  local config, state = details.Config, details.State
  if type(details.Id) ~= "string" or type(config) ~= "table" or type(state) ~= "table" then
    errors.raise(
      "EngineError",
      "the engine's description of a container is incomplete; check that it is Docker or Podman"
    )
  end
  local status = ({ configured = "created", initialized = "created", stopped = "exited" })[state.Status] or state.Status
  return {
    id = details.Id,
    name = (details.Name or ""):gsub("^/", ""),
    status = status,
    labels = config.Labels or {},
    image = config.Image,
    created_at = unix_time(details.Created),
    started_at = unix_time(state.StartedAt),
    working_dir = unless_empty(config.WorkingDir),
    user = unless_empty(config.User),
    exit_code = status == "exited" and state.ExitCode or nil,
    details = details,
  }
end

--- Every container with a label, from one request. Their states are brief until they are inspected.
---@param api moonpit.Api
---@param label string "name=value"
---@return moonpit.ContainerState[]
function containers.list(api, label)
  local query = { all = 1, filters = json.encode { label = { label } } }
  local states = {}
  for index, brief in ipairs(Api.decode(api:call("GET", "/containers/json", { query = query }))) do
    states[index] = {
      id = brief.Id,
      name = (brief.Names and brief.Names[1] or ""):gsub("^/", ""),
      status = brief.State,
      labels = brief.Labels or {},
      image = brief.Image,
      created_at = brief.Created,
      details = {},
    }
  end
  return states
end

--- Returns false if the container is not there.
---@param api moonpit.Api
---@param id string
---@param action "start"|"stop"|"pause"|"unpause"
---@return boolean
function containers.act(api, id, action)
  local call = { allow = { [404] = true }, query = action == "stop" and { t = STOP_GRACE } or nil }
  return api:call("POST", containers.path(id, action), call).status ~= 404
end

--- Returns once the container and its anonymous volumes are gone, whoever removed them.
---@param api moonpit.Api
---@param id string
function containers.remove(api, id)
  local deadline, pause = loop.deadline(containers.REMOVAL_PATIENCE), 0.002
  local call = { query = { force = 1, v = 1 }, allow = { [404] = true, [409] = true }, repeatable = true }
  while true do
    local response = api:call("DELETE", containers.path(id), call)
    if response.status ~= 409 then return end
    if loop.now() >= deadline then
      local message = "the container %s is still there after %d s: %s; see the engine's log, and delete it again"
      errors.raise(
        "TimeoutError",
        message:format(id:sub(1, 12), containers.REMOVAL_PATIENCE, Api.reason(response)),
        { retryable = true }
      )
    end
    loop.sleep(pause)
    pause = math.min(pause * 1.5, 0.25)
  end
end

---@class moonpit.Stats
---@field memory_bytes integer in use, less the cache that the kernel would drop first
---@field memory_limit integer
---@field cpu_seconds number since the start
---@field pids integer

---@param api moonpit.Api
---@param id string
---@return moonpit.Stats?
function containers.stats(api, id)
  local stats = api:get(containers.path(id, "stats"), { stream = false, ["one-shot"] = true })
  if not stats then return nil end
  local memory, cpu = stats.memory_stats or {}, stats.cpu_stats and stats.cpu_stats.cpu_usage or {}
  local cache = memory.stats and (memory.stats.total_inactive_file or memory.stats.inactive_file) or 0
  return {
    memory_bytes = math.max((memory.usage or 0) - cache, 0),
    memory_limit = memory.limit or 0,
    cpu_seconds = (cpu.total_usage or 0) / 1e9,
    pids = stats.pids_stats and stats.pids_stats.current or 0,
  }
end

return containers
