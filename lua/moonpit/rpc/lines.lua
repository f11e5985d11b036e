-- Cuts a stream into lines. Of a line that is too long only the two ends are kept.
-- Where attachments are allowed, a line `#SIZE` is followed by that many raw bytes, which belong to the next line.
local core = require "moonpit.core"

---@class moonpit.rpc.Lines
---@field private limit integer
---@field private parts string[]
---@field private size integer
---@field private ends { head: string, tail: string }?
---@field private allows_attachments boolean?
---@field private attachments string[]
---@field private attached integer bytes announced for the next line, which count towards its limit
---@field private owed integer? bytes of an attachment that have yet to come
local Lines = {}
Lines.__index = Lines

local KEPT = 256
local LONGEST_HEADER = 16

---@param limit integer bytes in a line, without its newline
---@param allows_attachments boolean?
---@return moonpit.rpc.Lines
function Lines.new(limit, allows_attachments)
  local self = { limit = limit, parts = {}, size = 0, attachments = {}, attached = 0 }
  self.allows_attachments = allows_attachments
  return setmetatable(self, Lines)
end

---@private
---@param piece string
function Lines:add(piece)
  self.parts[#self.parts + 1], self.size = piece, self.size + #piece
  if self.size <= self.limit then return end
  local ends = self.ends or { head = "", tail = "" }
  for _, part in ipairs(self.parts) do -- to join them would double what is held
    if #ends.head < KEPT then ends.head = ends.head .. part:sub(1, KEPT - #ends.head) end
    ends.tail = (ends.tail .. part:sub(-KEPT)):sub(-KEPT)
  end
  self.parts, self.ends = {}, ends
end

---@private
---@return string line or its head
---@return string? tail only if it was too long
function Lines:take()
  local parts, ends = self.parts, self.ends
  self.parts, self.size, self.ends = {}, 0, nil
  if ends then return ends.head, ends.tail end
  return #parts == 1 and parts[1] or table.concat(parts)
end

---@private
---@param line string
---@param tail string?
---@return string, string?, string[]
function Lines:with_attachments(line, tail)
  local attachments, attached = self.attachments, self.attached
  self.attachments, self.attached = {}, 0
  if not tail and attached + #line > self.limit then return line:sub(1, KEPT), line:sub(-KEPT), {} end
  return line, tail, attachments
end

--- Ends the line in hand, as the end of the stream does. An attachment that is cut short is dropped.
---@return string line or its head
---@return string? tail only if it was too long
---@return string[] attachments
function Lines:finish()
  if self.owed then return "", nil, {} end
  return self:with_attachments(self:take())
end

--- Takes what is owed of an attachment, and says where the rest starts.
---@private
---@param bytes string
---@param at integer
---@return integer
function Lines:collect(bytes, at)
  local size, is_kept = math.min(self.owed, #bytes - at + 1), self.attached <= self.limit
  if is_kept then self.parts[#self.parts + 1] = size == #bytes and bytes or bytes:sub(at, at + size - 1) end
  self.owed = self.owed - size
  if self.owed == 0 then
    if is_kept then self.attachments[#self.attachments + 1] = core.join(self.parts) end
    self.parts, self.owed = {}, nil
  end
  return at + size
end

---@param bytes string
---@param on_line fun(line: string, tail: string?, attachments: string[]) as from `finish`
function Lines:feed(bytes, on_line)
  local at = self.owed and self:collect(bytes, 1) or 1
  while at <= #bytes do
    local stop = bytes:find("\n", at, true)
    if not stop then return self:add(at == 1 and bytes or bytes:sub(at)) end
    self:add(bytes:sub(at, stop - 1))
    at = stop + 1
    local line, tail = self:take()
    local size = self.allows_attachments and #line <= LONGEST_HEADER and line:match("^#(%d+)$")
    if size then
      self.owed = math.tointeger(tonumber(size))
      self.attached = math.min(self.attached + #line + self.owed, self.limit + 1)
      at = self:collect(bytes, at)
    else
      on_line(self:with_attachments(line, tail))
    end
  end
end

return Lines
