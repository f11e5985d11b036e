-- The standard streams of a process in a container, over one upgraded connection.
local framing = require "moonpit.base.framing"
local loop = require "moonpit.loop"

--- These run inside the loop, so they must not wait or raise.
---@class moonpit.LinkListener
---@field on_output fun(bytes: string, is_stderr: boolean)
---@field on_end fun(problem: string?)

---@class moonpit.Link
---@field private socket moonpit.Socket
---@field private early string what came with the response's head
---@field private ended boolean?
local Link = {}
Link.__index = Link

local MAX_HEAD = 64 << 10
local MAX_BACKLOG = 256 << 10
local HEADER_SIZE = 8
local STDERR, ENGINE_ERROR = 2, 3

---@param socket moonpit.Socket
---@return moonpit.Link
function Link.new(socket)
  return setmetatable({ socket = socket, early = "" }, Link)
end

---@param chunked string
---@return string body as much as has come
---@return boolean complete
local function dechunk(chunked)
  local parts, at = {}, 1
  while true do
    local digits, start = chunked:match("^(%x+)%f[%X][^\r\n]*\r\n()", at)
    local length = digits and #digits <= 8 and tonumber(digits, 16)
    if not length or length == 0 then return table.concat(parts), length == 0 end
    parts[#parts + 1], at = chunked:sub(start, start + length - 1), start + length + 2
  end
end

--- Parses the start of a response. A refusal is complete only with its body, which may be chunked.
---@param bytes string
---@param ended boolean no more will come
---@return moonpit.HttpResponse? response nil while more is needed; its status is 0 if this is not HTTP
function Link.parse_response(bytes, ended)
  local status = math.tointeger(bytes:match("^HTTP/1%.[01] (%d%d%d)"))
  local head_end, body_start = bytes:find("\r\n\r\n", 1, true)
  if not (status and head_end) then
    local hopeless = head_end or #bytes > MAX_HEAD or ended and bytes ~= ""
    return hopeless and { status = 0, body = bytes, headers = {} } or nil
  end
  local head, body = bytes:sub(1, head_end):lower(), bytes:sub(body_start + 1)
  local response = { status = status, body = body, headers = {} }
  if status == 101 or status == 200 then return response end
  local length = tonumber(head:match("\ncontent%-length: *(%d+)") or "")
  local complete = length and #body >= length
  if head:find("\ntransfer%-encoding: *chunked") then
    response.body, complete = dechunk(body)
  end
  return (complete or ended or #body > MAX_HEAD) and response or nil
end

--- Nothing may be sent before this returns: Docker drops input that comes with the request.
---@param timeout number
---@return moonpit.HttpResponse?
---@return moonpit.NetFailure?
function Link:await_response(timeout)
  local received, response, problem = "", nil, nil
  self.socket:listen {
    on_data = function(bytes)
      received = received .. bytes
      response = Link.parse_response(received, false)
      if not response then return end
      self.socket:pause()
      loop.notify(self)
    end,
    on_end = function(reason)
      self.ended, problem = true, reason or "it closed the connection"
      response = Link.parse_response(received, true)
      loop.notify(self)
    end,
  }
  local deadline = loop.deadline(timeout)
  while not (response or problem) do
    if not loop.wait(self, deadline) then
      return nil, { message = ("no answer in %g s"):format(timeout), timed_out = true }
    end
  end
  if not response then return nil, { message = problem } end
  self.early = response.body
  return response
end

---@param listener moonpit.LinkListener
function Link:listen(listener)
  local kind, garbled
  local owed = 0 -- bytes announced and not yet received; below 0 inside a header
  local feed = framing.splitter(HEADER_SIZE, function(header)
    local padding, length
    kind, padding, length = (">BI3I4"):unpack(header)
    garbled = garbled or padding ~= 0 or kind > ENGINE_ERROR
    owed = owed + #header + length
    return length
  end, function(piece)
    if not garbled then listener.on_output(piece, kind >= STDERR) end
  end)
  local reader = {}
  function reader.on_data(bytes)
    owed = owed - #bytes
    feed(bytes)
    if not garbled then return end
    self:close()
    listener.on_end("the engine's stream is garbled")
  end
  function reader.on_end(problem)
    listener.on_end(owed ~= 0 and "the engine's stream is garbled: it ends inside a frame" or problem)
  end
  reader.on_data(self.early)
  self.early = ""
  if garbled then return end
  if self.ended then return reader.on_end() end
  self.socket:listen(reader)
end

--- Queues bytes for stdin. They leave when the loop next turns, or at `flush`.
---@param bytes string
function Link:send(bytes)
  self.socket:send(bytes)
end

function Link:flush()
  self.socket:flush()
end

--- Whether little enough is queued for more to be sent. If not, `key` is notified when that may have changed.
---@param key any
---@return boolean
function Link:has_room(key)
  return self.socket:has_room(MAX_BACKLOG, key)
end

--- Closes stdin.
function Link:finish()
  self.socket:finish()
end

function Link:pause()
  self.socket:pause()
end

function Link:resume()
  self.socket:resume()
end

function Link:close()
  self.socket:close()
end

Link.__close = Link.close

return Link
