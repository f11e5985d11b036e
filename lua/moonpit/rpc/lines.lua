-- Cuts a stream into lines. Of a line that is too long only the two ends are kept.

---@class moonpit.rpc.Lines
---@field private limit integer
---@field private parts string[]
---@field private size integer
---@field private ends { head: string, tail: string }?
local Lines = {}
Lines.__index = Lines

local KEPT = 256

---@param limit integer bytes in a line, without its newline
---@return moonpit.rpc.Lines
function Lines.new(limit)
  return setmetatable({ limit = limit, parts = {}, size = 0 }, Lines)
end

---@private
---@param piece string
function Lines:add(piece)
  self.size = self.size + #piece
  if self.ends then
    self.ends.tail = (self.ends.tail .. piece:sub(-KEPT)):sub(-KEPT)
    return
  end
  self.parts[#self.parts + 1] = piece
  if self.size <= self.limit then return end
  local line = table.concat(self.parts)
  self.parts, self.ends = {}, { head = line:sub(1, KEPT), tail = line:sub(-KEPT) }
end

--- Ends the line in hand, as the end of the stream does.
---@return string line or its head
---@return string? tail only if it was too long
function Lines:finish()
  local parts, ends = self.parts, self.ends
  self.parts, self.size, self.ends = {}, 0, nil
  if ends then return ends.head, ends.tail end
  return #parts == 1 and parts[1] or table.concat(parts)
end

---@param bytes string
---@param on_line fun(line: string, tail: string?) as from `finish`
function Lines:feed(bytes, on_line)
  local at = 1
  while at <= #bytes do
    local stop = bytes:find("\n", at, true)
    if not stop then return self:add(at == 1 and bytes or bytes:sub(at)) end
    self:add(bytes:sub(at, stop - 1))
    on_line(self:finish())
    at = stop + 1
  end
end

return Lines
