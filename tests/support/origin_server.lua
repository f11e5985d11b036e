-- The process behind origin.lua: lua5.4 origin_server.lua FOLDER. It serves that folder, and echoes under /echo.
local socket = require "socket"

local function read_body(peer, head)
  if not head:lower():find("transfer%-encoding: chunked") then
    local length = tonumber(head:lower():match("content%-length: (%d+)") or 0)
    return length > 0 and assert(peer:receive(length)) or ""
  end
  local body = ""
  repeat
    local size = tonumber(assert(peer:receive()), 16)
    body = body .. assert(peer:receive(size + 2)):sub(1, -3)
  until size == 0
  return body
end

local function serve(peer)
  local head = ""
  repeat
    local line = assert(peer:receive())
    head = head .. line .. "\n"
  until line == ""
  print(head:match("[^\n]*"))
  if head:find("Expect: 100") then peer:send("HTTP/1.1 100 Continue\r\n\r\n") end
  local path, body = head:match("^%S+ ([^%s?]*)"), read_body(peer, head)
  local file <close> = io.open(arg[1] .. path:gsub("/$", "/index.html"), "rb")
  local content = path:find("^/echo") and head .. body or file and file:read("a")
  local form = "HTTP/1.1 %s\r\nContent-Type: text/html\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s"
  peer:send(form:format(content and "200 OK" or "404 Not Found", #(content or ""), content or ""))
end

io.stdout:setvbuf("no")
local server = assert(socket.bind("127.0.0.1", 0, 256))
print("listening on " .. select(2, server:getsockname()))
while true do
  local peer = assert(server:accept())
  peer:settimeout(10)
  pcall(serve, peer)
  peer:close()
end
