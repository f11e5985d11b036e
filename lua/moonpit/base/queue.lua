-- First in, first out.

---@class moonpit.Queue
---@field private first integer
---@field private last integer
---@field private [integer] any
local Queue = {}
Queue.__index = Queue

---@return moonpit.Queue
function Queue.new()
  return setmetatable({ first = 1, last = 0 }, Queue)
end

---@param value any
function Queue:push(value)
  self[self.last + 1] = value
  self.last = self.last + 1
end

---@return any
function Queue:peek()
  return self[self.first]
end

---@return any
function Queue:pop()
  local first = self.first
  local value = self[first]
  self[first] = nil
  if first < self.last then
    self.first = first + 1
  else
    self.first, self.last = 1, 0
  end
  return value
end

---@return integer
function Queue:size()
  return self.last - self.first + 1
end

return Queue
