-- The process behind mock_engine.lua: lua5.4 mock_server.lua FOLDER unix|tcp
local socket = require "socket"

local folder, transport = ...
local routes = dofile(folder .. "/routes.lua")
local journal = assert(io.open(folder .. "/requests.lua", "a"))
local hanging = {} -- held so that the collector does not close them

local function listen()
  if transport == "tcp" then
    local server = assert(socket.bind("127.0.0.1", 0))
    return server, "tcp://127.0.0.1:" .. select(2, server:getsockname())
  end
  local server, path = require("socket.unix").stream(), folder .. "/engine.sock"
  assert(server:bind(path))
  assert(server:listen(32))
  return server, "unix://" .. path
end

local function read_chunks(peer)
  local parts = {}
  repeat
    local length = tonumber(assert(peer:receive()), 16)
    parts[#parts + 1] = assert(peer:receive(length + 2)):sub(1, -3)
  until length == 0
  return table.concat(parts)
end

local function read_request(peer)
  local line, head = assert(peer:receive()), ""
  repeat
    local header = assert(peer:receive())
    head = head .. header .. "\n"
  until header == ""
  local length = tonumber(head:lower():match("content%-length: (%d+)") or "0")
  local body = head:lower():find("encoding: chunked") and read_chunks(peer) or length > 0 and peer:receive(length)
  return line, head, body or ""
end

local function reply_to(call, body)
  for _, route in ipairs(routes) do
    if call:find("^" .. route[1] .. "$") and body:find(route.body) then
      return #route > 2 and table.remove(route, 2) or route[2]
    end
  end
  return { raw = 'HTTP/1.1 404 Not Found\r\n\r\n{"message":"the mock has no such route"}' }
end

local function serve(peer)
  peer:settimeout(10)
  local line, head, body = read_request(peer)
  local method, target = line:match("^(%S+) (%S+)")
  local call = method .. " " .. target:gsub("^/v1%.%d+", ""):gsub("%?.*", "")
  journal:write(("{ call = %q, target = %q, head = %q, body = %q },\n"):format(call, target, head, body))
  journal:flush()
  local reply = reply_to(call, body)
  local step = reply.piece or #reply.raw + 1
  for at = 1, #reply.raw, step do
    assert(peer:send(reply.raw:sub(at, at + step - 1)))
    if reply.piece then socket.sleep(0.001) end
  end
  return reply.hang
end

local server, address = listen()
print("listening on " .. address)
io.stdout:flush()
while true do
  local peer = assert(server:accept())
  local ok, hang = pcall(serve, peer)
  if ok and hang then hanging[peer] = true end
  if not hanging[peer] then peer:close() end
end
