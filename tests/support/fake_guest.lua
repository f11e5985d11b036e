-- A link whose far end says whatever a test tells it to.
local Connection = require "moonpit.channel.guest.connection"
local Guest = require "moonpit.channel.guest"
local loop = require "moonpit.loop"
local protocol = require "moonpit.channel.guest.protocol"

local fake = {}

function fake.frame(kind, id, payload)
  return protocol.HEADER:pack(#payload, protocol.frame[kind] or kind, id) .. payload
end

function fake.hello(version)
  return fake.frame("HELLO", 0, protocol.MAGIC .. ("<I4I4I4"):pack(version or protocol.VERSION, 7, 8))
end

--- The result of a run on stream 1.
function fake.ending(fields)
  local payload = ("<I4BI4BBBi8i8i8"):pack(
    0,
    fields.outcome or 0,
    fields.errno or 0,
    fields.code or 0,
    fields.signal or 0,
    fields.flags or 0,
    fields.duration or 0,
    fields.size or 0,
    0
  )
  return fake.frame("RESULT", 1, payload)
end

local function nothing() end

--- It says `greeting` at once, and then ends if `ends` is set.
function fake.link(greeting, ends)
  local link = { sent = {}, flush = nothing }
  function link.listen(_, listener)
    link.listener = listener
    listener.on_output(greeting, false)
    if ends then listener.on_end() end
  end
  function link.send(_, bytes)
    table.insert(link.sent, bytes)
  end
  function link.has_room()
    return true
  end
  function link.close()
    link.closed = true
  end
  return link
end

function fake.channel()
  local link = fake.link(fake.hello())
  return Guest.new(assert(Connection.open(link, nothing)), 5), link
end

--- Runs a command against a guest that answers `bytes`, in pieces of `step`, and hangs up. Returns the ending and
--- the output, or raises.
function fake.run(bytes, step)
  local channel, link = fake.channel()
  step = step or math.max(#bytes, 1)
  loop.soon(function()
    for at = 1, #bytes, step do
      link.listener.on_output(bytes:sub(at, at + step - 1), false)
    end
    link.listener.on_end()
  end)
  local command = { argv = { "x" }, cwd = "/", env = {}, timeout = 1, deadline = math.huge, head = 100, tail = 0 }
  local pieces = {}
  local ending = channel:run(command, function(piece)
    table.insert(pieces, piece)
  end)
  return ending, table.concat(pieces)
end

return fake
