-- A client's policy: for each hook, its users' functions stacked over the default module.
local check = require "moonpit.base.check"
local errors = require "moonpit.errors"
local loop = require "moonpit.loop"
local tables = require "moonpit.base.tables"

---@alias moonpit.Proceed fun(request: table): any, any
---@alias moonpit.Hook fun(proceed: moonpit.Proceed, request: table): any, any

---@class moonpit.Policy
---@field private stacks table<string, moonpit.Proceed>
---@field private defaults table<string, moonpit.Proceed>
---@field private log moonpit.Log
local Policy = {}
Policy.__index = Policy

local HOOKS = {}
for name in
  ("defaults admit fingerprint labels create reuse command path entry cleanup retry error event"):gmatch("%S+")
do
  HOOKS[name] = check.callback
end

---@return nil
---@return string
local function nothing_below()
  return nil, "a default policy module called proceed, and nothing lies below it"
end

---@param hook moonpit.Hook
---@param below moonpit.Proceed
---@return moonpit.Proceed
local function stack(hook, below)
  return function(request)
    return hook(below, request)
  end
end

---@param given table? one table of hooks, or a list of them, outermost first
---@param log moonpit.Log
---@return moonpit.Policy
function Policy.new(given, log)
  local layers = tables.is_list(given) and given or { given }
  local self = setmetatable({ stacks = {}, defaults = {}, log = log }, Policy)
  for name in pairs(HOOKS) do
    local default = require("moonpit.policy." .. name)
    check.value(default, check.callback, "the module moonpit.policy." .. name)
    self.defaults[name] = stack(default, nothing_below)
    self.stacks[name] = self.defaults[name]
  end
  for index = #layers, 1, -1 do
    for name, hook in pairs(check.options(layers[index], HOOKS, "policy hook")) do
      self.stacks[name] = stack(hook, self.stacks[name])
    end
  end
  return self
end

---@param name string
---@param problem string
---@param cause any
local function refuse(name, problem, cause)
  errors.raise("PolicyError", problem, { hook = name, cause = cause })
end

--- Asks a deciding hook. A refusal, a raise and an answer that breaks `rule` are all raised as errors.
---@param name string
---@param request table
---@param rule moonpit.Rule what the answer must be
---@return any
function Policy:decide(name, request, rule)
  local ok, answer, reason = pcall(self.stacks[name], request)
  if not ok then
    if errors.is(answer) then error(answer) end
    refuse(name, ("the policy's %s hook failed, which refuses: %s"):format(name, tostring(answer)), answer)
  end
  if errors.is(reason) and not answer then error(reason) end
  if reason ~= nil and not answer then refuse(name, tostring(reason)) end
  local checked, fits = pcall(rule.accepts, answer)
  if not checked then refuse(name, ("the policy's %s hook gave a bad answer: %s"):format(name, tostring(fits))) end
  if not fits then
    refuse(
      name,
      ("the policy's %s hook must return %s; did it forget to return proceed(request)?"):format(name, rule.expects)
    )
  end
  return answer
end

--- Asks a hook that may not fail. If it does, that is logged and the default answers.
---@param name string
---@param request table
---@param rule moonpit.Rule
---@return any
function Policy:consult(name, request, rule)
  local _ <close> = loop.shield()
  local ok, answer = pcall(self.stacks[name], request)
  if ok and rule.accepts(answer) then return answer end
  local problem = ok and "it must return " .. rule.expects or tostring(answer)
  self.log("warn", ("the policy's %s hook failed, so the default ran: %s"):format(name, problem))
  return (self.defaults[name](request))
end

return Policy
