-- Keeps a managed container for debugging if its scope raised or its last command failed.
--
--   on_keep   function(container, why); by default a line on stderr
--
-- Such containers have no lifeline, so one whose process is killed stays too. Each stops at the end of its lifetime.
local check = require "moonpit.base.check"
local errors = require "moonpit.errors"

---@param container moonpit.Container
---@param why string
local function announce(container, why)
  local line = "moonpit: kept %s because %s; enter it with moonpit --name %s, and delete it with moonpit rm\n"
  io.stderr:write(line:format(container.name, why, container.name))
end

--- Neither a cancellation nor a refusal leaves anything to debug.
---@param request table
---@return string?
local function failure(request)
  local last = request.last_command
  local err = request.error or last and last.error
  if errors.is(err, "CancelledError") or errors.is(err, "PolicyError") then return nil end
  if request.error then return "its scope raised an error" end
  if last and last.exit_code ~= 0 then return ("its last command exited with %d"):format(last.exit_code) end
end

---@param options { on_keep: fun(container: moonpit.Container, why: string)? }?
---@return table<string, moonpit.Hook>
return function(options)
  local on_keep = check.options(options, { on_keep = check.callback }, "keep_on_failure option").on_keep or announce
  return {
    lifeline = function()
      return false
    end,
    cleanup = function(proceed, request)
      local why = not request.lifeline and failure(request)
      if not why then return proceed(request) end
      on_keep(request.container, why)
      return "keep"
    end,
  }
end
