-- Commands, through the guest.
local errors = require "moonpit.errors"
local fields = require "moonpit.channel.guest.fields"
local loop = require "moonpit.loop"
local protocol = require "moonpit.channel.guest.protocol"

local OPERATION, FRAME, OUTCOME, ENDING = protocol.operation, protocol.frame, protocol.outcome, protocol.ending

---@class moonpit.GuestChannel
local commands = {}

local EAGAIN, LONGEST_TIMEOUT = 11, 1e9
local HIGHEST_SIGNAL, LARGEST_COUNT = 64, 1 << 53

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

---@param errno integer
local function cannot_start(errno)
  if errno == EAGAIN then
    local message = "no process can start: the sandbox is at its pids limit; call kill_all, or raise pids_limit"
    errors.raise("SandboxError", message, { code = "too_many_processes", retryable = true })
  end
  local message = "no process can start (errno %d): the sandbox is short of descriptors or memory; call kill_all"
  errors.raise("SandboxError", message:format(errno), { code = "out_of_resources", retryable = true })
end

--- Reads the result of a run.
---@param stream moonpit.Stream
---@param deadline number
---@return moonpit.Ending
---@return boolean unkept whether its keeper was killed
local function read_ending(stream, deadline)
  local status = stream:status(deadline)
  if status >= protocol.status.NOT_A_FILE then stream:reject("a status that no command has") end
  if status ~= 0 then cannot_start(status) end
  local outcome, errno, code, signal, flags, microseconds, stdout_size, stderr_size =
    stream:fields("<BI4BBBi8i8i8", "", deadline)
  local counts_fit = math.ult(microseconds | stdout_size | stderr_size, LARGEST_COUNT)
  if outcome > OUTCOME.CANNOT_FORK or signal > HIGHEST_SIGNAL or not counts_fit then
    stream:reject("an impossible ending")
  end
  if outcome == OUTCOME.CANNOT_FORK then cannot_start(errno) end
  ---@type moonpit.Ending
  local ending = {
    exit_code = signal > 0 and 128 + signal or code,
    signal = signal > 0 and signal or nil,
    timed_out = flags & ENDING.TIMEOUT ~= 0,
    duration = microseconds / 1e6,
    sizes = { stdout_size, stderr_size },
    exec_errno = outcome == OUTCOME.CANNOT_EXECUTE and errno or nil,
    cwd_errno = outcome == OUTCOME.CANNOT_ENTER and errno or nil,
  }
  if flags & ENDING.OOM_UNKNOWN == 0 then ending.oom_killed = flags & ENDING.OOM ~= 0 end
  return ending, flags & ENDING.UNKEPT ~= 0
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

  local ending, unkept = read_ending(stream, command.deadline)
  -- What killed the keeper has likely killed the exec that holds this stream open.
  if unkept and not self.is_lifeline then self.connection.retiring = true end
  return ending
end

---@param path string a working directory that a command has deleted
function commands:restore_folder(path)
  self:mkdir(path, tonumber("755", 8))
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
