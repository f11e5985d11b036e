-- What a command says on the plain channel. The first byte is its exit code; then come pieces, each a byte that picks
-- the stream and a payload with one byte of length. An @ stands for the marker.
local Plain = require "moonpit.channel.plain"
local errors = require "moonpit.errors"

local function nothing() end

local function always()
  return true
end

--- A channel on which every exec says `pieces`, and ends with `code`.
local function channel_saying(pieces, code)
  local backend = {}
  function backend.exec(_, _, options)
    local link = { has_room = always, send = nothing, finish = nothing, pause = nothing, resume = nothing }
    local marker = options.argv[3]:match("printf (%S+)") or ""
    function link.listen(_, listener)
      for _, piece in ipairs(pieces) do
        listener.on_output((piece.bytes:gsub("@", piece.is_stderr and marker or "@", 1)), piece.is_stderr)
      end
      listener.on_end()
    end
    return setmetatable(link, { __close = nothing })
  end
  function backend.exit_code()
    return code
  end
  local container = { client = { backend = backend }, state = {}, require_running = nothing }
  return Plain.new(container, "app", "of a test")
end

local function check_command(pieces, code)
  local channel, said, heard = channel_saying(pieces, code), { "", "" }, { "", "" }
  channel.has_timeout = true
  for _, piece in ipairs(pieces) do
    local stream = piece.is_stderr and 2 or 1
    said[stream] = said[stream] .. piece.bytes
  end
  if select(2, said[2]:gsub("@", "")) > 1 then return end -- the marker is printed once
  local command = { argv = { "x" }, cwd = "/", env = {}, timeout = 1e6, deadline = math.huge, stdin = nothing }
  local ending = errors.attempt(channel.run, channel, command, function(bytes, is_stderr)
    heard[is_stderr and 2 or 1] = heard[is_stderr and 2 or 1] .. bytes
  end)
  assert(heard[1] == said[1] and heard[2] == said[2]:gsub("@", ""), "the output changed")
  assert(ending.exit_code == code and not ending.timed_out, "a false ending")
  assert(ending.sizes[1] == #heard[1] and ending.sizes[2] == #heard[2], "false sizes")
  assert(not ending.cwd_errno or code == 125 and heard[1] .. heard[2] == "", "a command that ran is said not to have")
end

local function check_probes(pieces, code)
  local channel = channel_saying(pieces, code)
  local owner, err = errors.attempt(channel.owner, channel)
  for _, id in pairs(owner or {}) do
    assert(math.type(id) == "integer" and id >= 0 and id < 1 << 32, "an id that no user has")
  end
  assert(owner or err.code == "unsupported" or err.code == "unknown_user" and code ~= 0, err)
  err = select(2, errors.attempt(channel.verify_timeout, channel))
  assert((err == nil) == (code == 0), "the check of timeout ignores its exit code")
  assert(not err or #err.message < 5000 and not err.message:find("[\0-\8\11-\31\127]"), "output floods a message")
end

return {
  seeds = {
    "\0" .. ("Bs1"):pack(0, "1000:1000\n"),
    "\0" .. ("Bs1"):pack(0, "4294967296:1\n"),
    "\126" .. ("Bs1"):pack(0, "unable to find user app"),
    "\3" .. ("Bs1Bs1Bs1"):pack(0, "out", 1, "a\1b@", 1, "\1"),
    "\125",
  },
  run = function(bytes)
    local pieces, at = {}, 2
    while at < #bytes do
      local stream, length = bytes:byte(at, at + 1)
      table.insert(pieces, { is_stderr = stream & 1 == 1, bytes = bytes:sub(at + 2, at + 1 + length) })
      at = at + 2 + length
    end
    check_command(pieces, bytes:byte() or 0)
    check_probes(pieces, bytes:byte() or 0)
  end,
}
