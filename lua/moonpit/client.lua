-- A client: one engine, one policy, and the frame around every public operation.
local Docker = require "moonpit.docker"
local Policy = require "moonpit.policy"
local check = require "moonpit.base.check"
local core = require "moonpit.core"
local errors = require "moonpit.errors"
local specs = require "moonpit.spec"
local tables = require "moonpit.base.tables"

---@alias moonpit.Log fun(level: "warn"|"error", message: string)

---@class moonpit.ConnectOptions
---@field host string? an address as in DOCKER_HOST
---@field context string? the name of a Docker context
---@field tls moonpit.TlsOptions|boolean|nil
---@field backend "docker"?
---@field policy table? a table of hooks, or a list of them, outermost first
---@field log moonpit.Log? hears of fallbacks and failed clean-up; by default nobody does

---@class moonpit.Client
---@field backend moonpit.Docker
---@field policy moonpit.Policy
---@field log moonpit.Log
---@field sandboxes table<moonpit.Sandbox, true> those that are open
---@field private closed boolean?
---@field private operations integer
local Client = { __name = "moonpit.Client" }
Client.__index = Client

local EVENT_VERSION = 1
local OPTIONS = {
  host = check.word,
  context = check.word,
  tls = Docker.TLS,
  backend = check.one_of("docker"),
  policy = check.table,
  log = check.callback,
}
local DELAY = check.rule("a number of seconds, or false", function(value)
  return value == false or value == 0 or check.seconds.accepts(value)
end)
local AN_ERROR = check.rule("an error object", errors.is)
local A_SPEC = check.rule("a spec", function(value)
  return type(value) == "table" and specs.new(value)
end)

Client.RULE = check.rule("a client from moonpit.connect", function(value)
  return getmetatable(value) == Client
end)

---@param options moonpit.ConnectOptions?
---@return moonpit.Client?
---@return moonpit.Error?
function Client.connect(options)
  options = check.options(options, OPTIONS, "connect option")
  local function log(level, message)
    if options.log then pcall(options.log, level, message) end -- it is called during clean-up, which must go on
  end
  local policy = Policy.new(options.policy, log)
  local self = setmetatable({ policy = policy, log = log, sandboxes = {}, operations = 0 }, Client)
  local function retry(request)
    return policy:decide("retry", request, DELAY)
  end
  local backend, err = self:perform("connect", nil, Docker.connect, options, retry, log)
  self.backend = backend
  return backend and self, err
end

--- Tells the policy's event hook.
---@param event table
function Client:emit(event)
  event.version, event.time = EVENT_VERSION, core.time()
  self.policy:consult("event", event, check.anything)
end

--- The error that a caller gets for `err`.
---@param err moonpit.Error
---@param operation string
---@return moonpit.Error
function Client:report(err, operation)
  return self.policy:consult("error", { error = err, operation = operation }, AN_ERROR)
end

---@param client moonpit.Client
---@param start table the start event
---@param began number
---@param ok boolean
---@param ... any
---@return any ...
local function conclude(client, start, began, ok, ...)
  local first = ...
  local failure = not ok and first or nil
  local returned = errors.is(failure) and not failure.unwinding
  if returned then failure = client:report(failure, start.operation) end
  local result = ok and type(first) == "table" and first or {}
  local err = errors.is(failure) and failure or rawget(result, "error")
  client:emit {
    type = "finish",
    id = start.id,
    operation = start.operation,
    sandbox = start.sandbox or rawget(result, "short_id"),
    duration = core.now() - began,
    outcome = err and err.unwinding and "cancelled" or (err or not ok) and "error" or "ok",
    code = err and err.code,
    exit_code = start.operation == "execute" and result.exit_code or nil,
  }
  if ok then return ... end
  if returned then return nil, failure end
  error(failure, 0)
end

--- Runs one public operation between its two events, and returns an outside failure as `nil, err`.
---@param operation string
---@param sandbox string? its short id
---@param action function
---@param ... any
---@return any ...
function Client:perform(operation, sandbox, action, ...)
  if self.closed then check.fail("%s was called after its client was closed; connect again", operation) end
  self.operations = self.operations + 1
  local start = { id = self.operations, operation = operation, sandbox = sandbox }
  self:emit(tables.merge(start, { type = "start" }))
  return conclude(self, start, core.now(), pcall(action, ...))
end

--- The whole spec that this client would run: unset fields filled, and admitted. Raises a refusal.
---@param given moonpit.SpecFields
---@return moonpit.Spec
function Client:resolve(given)
  local spec = specs.new(given)
  local defaults = self.policy:decide(
    "defaults",
    { spec = spec },
    check.rule("a table of spec fields", function(value)
      return type(value) == "table" and specs.new(value, spec)
    end)
  )
  local backend = self.backend
  return specs.new(self.policy:decide("admit", {
    spec = tables.copy(specs.new(defaults, spec)),
    host_mounts = function(current)
      return backend:host_mounts(current)
    end,
    engine_sockets = function()
      return backend:engine_sockets()
    end,
  }, A_SPEC))
end

---@return string
function Client:__tostring()
  return ("client of %s"):format(self.backend.api.endpoint.address)
end

--- Closes the sandboxes that are still open, which removes the managed ones.
function Client:close()
  while next(self.sandboxes) do
    next(self.sandboxes):close()
  end
  self.closed = true
end

Client.__close = Client.close

return Client
