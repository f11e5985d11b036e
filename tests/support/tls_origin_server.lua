-- One connection of tls_origin.lua's server, on stdin and stdout: lua5.4 tls_origin_server.lua JOURNAL
io.stdout:setvbuf("no")
local head = ""
repeat
  local line = io.read("L") or os.exit(0)
  head = head .. line
until line == "\r\n"
local journal = assert(io.open(..., "a"))
journal:write(head):close()

local function field(name)
  return head:match("\n" .. name:gsub("%-", "%%-") .. ": ([^\r]*)")
end

local function answer(status, fields, body)
  io.write(("HTTP/1.1 %s\r\n%sContent-Length: %d\r\n\r\n"):format(status, fields, #body), body)
end

local function next_chunk()
  local size = tonumber(io.read("l") or os.exit(0), 16)
  return io.read(size + 2):sub(1, -3)
end

local action = head:match("^%S+ [^? ]-([^/? ]*)[? ]")
if field("Expect") then io.write("HTTP/1.1 100 Continue\r\n\r\n") end
if action == "duplex" then
  io.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
  repeat
    local chunk = next_chunk()
    io.write(("%x\r\n%s\r\n"):format(#chunk, chunk:upper()))
  until chunk == ""
elseif action == "echo" then
  answer("200 OK", "", io.read(tonumber(field("Content-Length"))))
elseif action == "redirect" then
  answer("302 Found", ("Location: https://%s/v1/elsewhere\r\n"):format(field("Host")), "")
elseif action == "reflect" then
  answer("200 " .. field("Authorization"), ("X-Seen: %s\r\nX-Kept: yes\r\n"):format(field("Authorization")), "ok")
elseif action == "short" then
  io.write("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabc")
elseif action == "garbage" then
  io.write("nonsense\r\n\r\n")
elseif action == "silent" then
  io.read("a")
else
  answer("200 OK", "", "hello")
end
