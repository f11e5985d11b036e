-- The program's standard input, on the loop.
local host = require "moonpit.base.host"
local loop = require "moonpit.loop"
local tables = require "moonpit.base.tables"
local terminal = require "moonpit.terminal"

local stdin = {}

local id, waiting ---@type integer?, any
local borrower, displaced ---@type any, any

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
  if borrower and key ~= borrower then
    displaced = key
    return ""
  end
  local bytes = terminal.read(most or host.CHUNK)
  if bytes == "" then
    id, waiting = id or loop.register(on_readable), key
    loop.poller():watch(0, id, true, false)
  end
  return bytes
end

--- For a `<close>` variable: until the scope ends, only `key` is given input.
---@param key any
---@return table
function stdin.borrow(key)
  while borrower do
    loop.wait(stdin, math.huge)
  end
  borrower, displaced = key, displaced or waiting
  return tables.guard(function()
    loop.notify(stdin)
    if displaced then loop.notify(displaced) end
    borrower, waiting, displaced = nil, displaced, nil
  end)
end

return stdin
