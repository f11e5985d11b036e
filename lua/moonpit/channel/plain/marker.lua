-- A random word that a script prints into a stream, to be found there and taken out.
local core = require "moonpit.core"
local text = require "moonpit.base.text"

---@class moonpit.Marker
---@field word string
---@field seen boolean?
---@field held string the stream's end so far, if the word could begin with it
local Marker = {}
Marker.__index = Marker

--- The word starts with a control character, so that text is never held back.
---@return moonpit.Marker
function Marker.new()
  return setmetatable({ word = "\1" .. text.hex(core.random(16)), held = "" }, Marker)
end

--- Takes the stream's next piece, and returns what may be passed on.
---@param bytes string
---@return string
function Marker:strip(bytes)
  if self.seen then return bytes end
  bytes, self.held = self.held .. bytes, ""
  local first, last = bytes:find(self.word, 1, true)
  if first then
    self.seen = true
    return bytes:sub(1, first - 1) .. bytes:sub(last + 1)
  end
  local tail = bytes:sub(-#self.word):match("\1%x*$") or ""
  if tail == self.word:sub(1, #tail) then self.held = tail end
  return bytes:sub(1, #bytes - #self.held)
end

return Marker
