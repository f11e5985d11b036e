-- Commands, through the guest.
local errors = require "moonpit.errors"
local fields = require "moonpit.channel.guest.fields"
local loop = require "moonpit.loop"
local protocol = require "moonpit.channel.guest.protocol"

local OPERATION, FRAME, OUTCOME, ENDING = protocol.operation, protocol.frame, protocol.outcome, protocol.ending

---@class moonpit.GuestChannel
local commands = {}

local EAGAIN, LONGEST_TIMEOUT = 11, 1e9

---@param command moonpit.Command
---@return string
local function describe(command)
  local flags = (command.stdin and protocol.run.STDIN or 0)
    | (command.split and protocol.run.SPLIT or 0)
    | (command.script and protocol.run.SCRIPT or 0)
  local microseconds = math.ceil(math.min(command.timeout, LONGEST_TIMEOUT) * 1e6)
  return ("<BI8zz"):pack(flags, microseconds, command.cwd, command.script or "")
    .. fields.texts(command.argv)
    .. fields.texts(command.env)
end

local function table_is_full()
  local message = "no process can start: the sandbox is at its pids limit; call kill_all, or raise pids_limit"
  errors.raise("SandboxError", message, { code = "too_many_processes", retryable = true })
end

--- Returns the function that sends as much input as there is room for.
---@param stream moonpit.Stream
---@param read fun(key: any): string?
---@return fun()
local function feeder(stream, read)
  local chunk, offset = "", 0 ---@type string?, integer
  return function()
    while chunk do
      offset = stream:offer(chunk, offset)
      if offset < #chunk then return end
      chunk, offset = read(stream), 0
      if chunk == "" then return end
      if not chunk then stream:finish() end
    end
  end
end

---@param command moonpit.Command
---@param on_output fun(bytes: string, is_stderr: boolean)
---@return moonpit.Ending
function commands:run(command, on_output)
  local stream <close> =
    self.connection:request(OPERATION.RUN, ("<I8I4"):pack(command.head, command.tail) .. describe(command))
  local feed = command.stdin and feeder(stream, command.stdin)
  while true do
    loop.pause()
    if feed and not stream.result then feed() end
    local kind, bytes = stream:take()
    if kind == FRAME.ITEM then stream:reject("an item in a command's output") end
    if bytes then
      on_output(bytes, kind == FRAME.STDERR)
    elseif stream.result then
      break
    else
      stream:wait(command.deadline)
    end
  end

  if stream:status(command.deadline) == EAGAIN then table_is_full() end
  local outcome, errno, code, signal, flags, microseconds, stdout_size, stderr_size =
    stream:fields("<BI4BBBi8i8i8", command.argv[1], command.deadline)
  if outcome == OUTCOME.CANNOT_FORK then table_is_full() end
  -- What killed the keeper has likely killed the exec that holds this stream open.
  if flags & ENDING.UNKEPT ~= 0 and not self.is_lifeline then self.connection.retiring = true end
  return {
    exit_code = signal > 0 and 128 + signal or code,
    signal = signal > 0 and signal or nil,
    timed_out = flags & ENDING.TIMEOUT ~= 0,
    oom_killed = flags & ENDING.OOM ~= 0,
    duration = microseconds / 1e6,
    sizes = { stdout_size, stderr_size },
    exec_errno = outcome == OUTCOME.CANNOT_EXECUTE and errno or nil,
    cwd_errno = outcome == OUTCOME.CANNOT_ENTER and errno or nil,
  }
end

---@return integer killed
function commands:kill_all()
  local stream <close> = self.connection:request(OPERATION.KILL_ALL, "")
  local deadline = loop.deadline(self.patience)
  if stream:status(deadline) ~= 0 then
    errors.raise("TimeoutError", "some processes outlived SIGKILL, stuck in the kernel; delete the container")
  end
  return (stream:fields("<I4", "", deadline))
end

return commands
