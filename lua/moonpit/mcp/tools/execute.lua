-- The tool that runs a command to its end.
local limits = require "moonpit.mcp.limits"
local output = require "moonpit.mcp.output"
local text = require "moonpit.base.text"

local DEFAULT_TIMEOUT, MAX_STATUS = 120, 200

local DESCRIPTION = "Run a command with sh in the sandbox, and give its stdout and stderr together and its exit code. "
  .. "Files last from call to call; the folder and variables do not. It is killed after %g s, or after `timeout`, "
  .. "which can be up to %g s: use start_process for servers and longer work. Of output over %s you get the head and "
  .. "tail, and the name of a file that holds up to %s of it."

--- Keeps the latest line of output as the job's status.
---@param job moonpit.mcp.Job
---@return fun(bytes: string)
local function follower(job)
  return function(bytes)
    local line = text.trim(text.tail(bytes, MAX_STATUS)):match("[^\r\n]*$")
    if line ~= "" then job.status = text.printable(line) end
  end
end

---@param session moonpit.mcp.Session
---@return moonpit.mcp.Tool[]
return function(session)
  local longest, cap = session.settings.timeout, session.settings.max_output
  local usual = math.min(DEFAULT_TIMEOUT, longest)
  local tool = {
    name = "execute",
    description = DESCRIPTION:format(usual, longest, limits.size(cap), limits.size(output.MAX_SAVED)),
    runs_code = true,
    states_limits = true,
    parameters = {
      { "command", type = "string", required = true, description = "A line or a script for sh" },
      { "cwd", type = "string", description = "The folder to run in, if not the working directory" },
      { "stdin", type = "string", description = "Its input; by default there is none" },
      { "timeout", type = "number", minimum = 0.01, maximum = longest, default = usual, description = "Seconds" },
    },
  }

  function tool.run(place, arguments, job)
    local result = place.box:execute(arguments.command, {
      cwd = arguments.cwd,
      stdin = arguments.stdin,
      timeout = arguments.timeout,
      max_output_size = output.MAX_SAVED,
      keep = "ends",
      on_output = job.watched and follower(job) or nil,
    })
    if result.error then return nil, result.error end
    local shown, cut = output.fit(place, assert(result.output), result.total_bytes, cap)
    local notes = { ("exit code %d"):format(result.exit_code) }
    notes[#notes + 1] = cut
    if result.timed_out then
      local words = "it was killed at its timeout; give a longer one, up to %g s, or use start_process"
      notes[#notes + 1] = words:format(longest)
    end
    if result.oom_killed then notes[#notes + 1] = limits.memory_note(place.spec) end
    if result.exit_code ~= 0 then notes[#notes + 1] = limits.offline_note(place.spec, shown) end
    return { text = shown, notes = notes, failed = result.timed_out }
  end

  return { tool }
end
