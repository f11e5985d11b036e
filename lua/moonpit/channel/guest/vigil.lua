-- Waiting on a link that stays open when the machine at its other end is lost. After a long silence the guest is asked
-- for a sign of life, and only without one is the backend asked, so that quiet commands cost a cluster nothing.
local errors = require "moonpit.errors"
local loop = require "moonpit.loop"

local vigil = {}

local QUIET, ANSWER_PATIENCE = 5, 3
local NO_OPERATION = 0 -- refused at once, and no use of the sandbox to its idle clock

--- A backend that cannot be reached says nothing of the sandbox, so only its end is raised.
---@param connection moonpit.Connection
---@param deadline number
local function look_in(connection, deadline)
  local _ <close> = loop.limit(deadline)
  local question <close> = connection:request(NO_OPERATION, "")
  if loop.wait(question, loop.deadline(ANSWER_PATIENCE)) then return end
  local _, err = errors.attempt(connection.explain)
  if not (err and err:is("SandboxGoneError")) then return end
  connection:fail("its sandbox is gone")
  error(err)
end

--- `loop.wait`, which may wake for nothing. A wait without a deadline is an idle sandbox's, and stays asleep.
---@param connection moonpit.Connection
---@param key any
---@param deadline number
---@return boolean
function vigil.wait(connection, key, deadline)
  local look_at = loop.deadline(QUIET)
  if deadline == math.huge or deadline <= look_at then return loop.wait(key, deadline) end
  if loop.wait(key, look_at) then return true end
  if loop.now() < look_at then return false end -- an outer limit has run out
  look_in(connection, deadline)
  return true
end

return vigil
