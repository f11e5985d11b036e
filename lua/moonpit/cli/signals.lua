-- Ctrl-C, SIGTERM and SIGHUP as the cancellation of a task, so that its scopes clean up.
local loop = require "moonpit.loop"
local tasks = require "moonpit.task"
local terminal = require "moonpit.terminal"

---@class moonpit.signals
---@field ending integer? the signal that asked the program to end
---@field interrupted boolean? Ctrl-C came, and nobody has acted on it
---@field on_resize fun()?
---@field on_signal fun()?
local signals = { SIGINT = 2 }

local SIGWINCH = 28

local caught = false

local function receive()
  for number in terminal.next_signal do
    if number == SIGWINCH then
      if signals.on_resize then signals.on_resize() end
    else
      signals.interrupted = signals.interrupted or number == signals.SIGINT
      signals.ending = signals.ending or number ~= signals.SIGINT and number or nil
      if signals.on_signal then signals.on_signal() end
    end
  end
end

function signals.catch()
  if caught then return end
  caught = true
  loop.poller():watch(assert(terminal.catch_signals()), loop.register(receive), true, false)
end

--- Runs `action` as a task that a signal cancels, and returns the task once it has ended.
---@param action function
---@param ... any
---@return moonpit.Task
function signals.attend(action, ...)
  signals.catch()
  local task = tasks.start(action, ...)
  signals.interrupted = false
  function signals.on_signal()
    task:cancel()
  end
  terminal.watch(task.thread)
  task:wait()
  terminal.watch(nil)
  signals.on_signal = nil
  receive()
  return task
end

--- The same for a whole subcommand: returns its status, or the one that a shell gives for the signal.
---@param action fun(...): integer?
---@param ... any
---@return integer?
function signals.run(action, ...)
  local task = signals.attend(action, ...)
  if task.error and (signals.ending or signals.interrupted) then return 128 + (signals.ending or signals.SIGINT) end
  if task.error then error(task.error:is("TaskError") and task.error.cause or task.error, 0) end
  return (task:wait())
end

return signals
