-- What the specs of commands and channels share.
local assert = require "luassert"
local moonpit = require "moonpit"
local support = require "tests.support"

local commands = {}

--- The output of a command that must succeed.
function commands.output(box, command, options)
  local result = box:execute(command, options)
  assert.equal(0, result.exit_code, result.output)
  return result.output
end

--- Asserts that the sandbox failed, and not the command. Returns the error.
function commands.fails(expected, result)
  assert.matches("^Sandbox error: ", result.output)
  assert.equal(expected == "TimeoutError" and 124 or 1, result.exit_code)
  return support.fails(expected, nil, result.error)
end

--- How many processes in the sandbox are `sleep SECONDS`, where SECONDS is a Lua pattern.
function commands.sleepers(box, seconds, options)
  local lines = box:execute("cat /proc/[0-9]*/cmdline 2>/dev/null", options).output
  return select(2, lines:gsub("sleep\0" .. seconds .. "\0", ""))
end

function commands.await_sleepers(box, seconds, count, options)
  support.eventually(function()
    return commands.sleepers(box, seconds, options) == count
  end)
end

--- A task that runs a command.
function commands.start(box, command, options)
  return moonpit.task(box.execute, box, command, options)
end

return commands
