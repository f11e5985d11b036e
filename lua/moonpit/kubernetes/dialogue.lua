-- A few words with a process in a pod. An open stream proves nothing: only an answer shows that the process runs.
local failures = require "moonpit.kubernetes.failures"
local loop = require "moonpit.loop"

---@class moonpit.Dialogue
---@field link moonpit.Link
---@field private heard string
---@field package complaints string
---@field package ended boolean?
local Dialogue = {}
Dialogue.__index = Dialogue

local PATIENCE = 30
local MAX_KEPT = 2000

---@param link moonpit.Link
---@param kept integer? how many of the last bytes
---@return moonpit.Dialogue
function Dialogue.new(link, kept)
  local self = setmetatable({ link = link, heard = "", complaints = "" }, Dialogue)
  link:listen {
    on_output = function(bytes, is_stderr)
      local field = is_stderr and "complaints" or "heard"
      self[field] = (self[field] .. bytes):sub(-(kept or MAX_KEPT))
      loop.notify(self)
    end,
    on_end = function(problem)
      self.ended, self.complaints = true, self.complaints .. (problem or "")
      loop.notify(self)
    end,
  }
  return self
end

--- Says something, and waits for an answer that fits the pattern.
---@param words string
---@param pattern string
---@param again number? seconds after which the words are said once more
---@return string? answer
---@return string? problem
function Dialogue:ask(words, pattern, again)
  local deadline = loop.deadline(PATIENCE)
  self.link:send(words)
  while true do
    local answer = self.heard:match(pattern)
    if answer then return answer end
    if self.ended then return nil, failures.words(self.complaints ~= "" and self.complaints or "its stream ended") end
    local due = math.min(loop.deadline(again or PATIENCE), deadline)
    if not loop.wait(self, due) then
      if due == deadline or loop.now() < due then return nil, "no answer in time" end -- or in an outer limit's
      self.link:send(words)
    end
  end
end

--- What the process prints before it ends.
---@return string
function Dialogue:hear_out()
  local deadline = loop.deadline(PATIENCE)
  while not self.ended and loop.wait(self, deadline) do
  end
  return self.heard
end

function Dialogue:close()
  self.link:close()
end

Dialogue.__close = Dialogue.close

return Dialogue
