-- The program's standard input, on the loop.
local host = require "moonpit.base.host"
local loop = require "moonpit.loop"
local terminal = require "moonpit.terminal"

local stdin = {}

local id, waiting ---@type integer?, any

--- Watching stops at once, or input that nobody wants yet would keep the loop awake.
local function on_readable()
  loop.poller():watch(0, assert(id), false, false)
  loop.notify(waiting)
end

--- Reads what is there. If that is nothing, `key` is notified when there is more.
---@param key any
---@param most integer?
---@return string? bytes nil at the end
function stdin.read(key, most)
  local bytes = terminal.read(most or host.CHUNK)
  if bytes == "" then
    id, waiting = id or loop.register(on_readable), key
    loop.poller():watch(0, id, true, false)
  end
  return bytes
end

return stdin
