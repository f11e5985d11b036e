-- A JSON-RPC server in memory, for the targets that fuzz its methods.
local json = require "moonpit.base.json"
local liar = require "tests.support.lying_guest"
local loop = require "moonpit.loop"
local message = require "moonpit.rpc.message"
local rpc = require "moonpit.rpc"

local fuzz_rpc = {}

local TURNS = 40 -- of the loop for each line, after which a request may be left waiting

local AGREEABLE = {
  STAT_ANYWHERE = function(reply)
    reply:finish(liar.stat("directory"))
  end,
  other = function(reply)
    reply:finish(("\0"):rep(64))
  end,
  LINES = function(reply)
    reply:say("DATA", "a\nb\n")
    reply:finish(("<Bi8"):pack(1, 2))
  end,
  READ = function(reply)
    reply:say("DATA", "a\nb\n")
    reply:finish(("<i8"):pack(1))
  end,
}

--- A client and its container, in which nearly everything succeeds.
function fuzz_rpc.client()
  return liar.client(AGREEABLE)
end

local function yes()
  return true
end

local function inspect(reply, bytes)
  assert(type(reply) == "table" and reply.jsonrpc == "2.0", "a line that is not JSON-RPC")
  local words = json.encode(reply)
  assert(not (reply.error and reply.error.code == message.INTERNAL_ERROR), words)
  for _, slip in ipairs { "attempt to ", "bad argument", "has no integer rep" } do
    assert(bytes:find(slip, 1, true) or not words:find(slip, 1, true), words)
  end
end

--- Gives `bytes` to the server that `serve(new_server)` runs, less the methods in `withheld`. Every answer must be
--- JSON-RPC, and none a slip of the program's. Returns them.
function fuzz_rpc.converse(bytes, serve, withheld)
  local sent, next_line, server = {}, bytes:gmatch("[^\n]+"), nil
  local input, output = {}, { has_room = yes, is_heard = yes }
  function input.read()
    for _ = 1, TURNS do
      if server.call_count > 0 then loop.sleep(0) end
    end
    local line = next_line()
    return line and line .. "\n"
  end
  function output.send(_, piece)
    table.insert(sent, piece)
  end
  serve(function(options)
    for _, name in ipairs(withheld or {}) do
      options.methods[name] = nil
    end
    server = rpc.server(input, output, options)
    return server
  end)
  for line in table.concat(sent):gmatch("[^\n]+") do
    local value = json.decode(line)
    for _, reply in ipairs(type(value) == "table" and value[1] and value or { value or false }) do
      inspect(reply, bytes)
    end
  end
  return table.concat(sent)
end

function fuzz_rpc.request(method, params)
  return json.encode { jsonrpc = "2.0", id = 1, method = method, params = params } .. "\n"
end

return fuzz_rpc
