-- retry: whether to repeat an engine request that failed, and after how long.

local PASSING_STATUSES = { [500] = true, [502] = true, [503] = true, [504] = true }
local DELAYS = { 0.25, 0.5 }
local MAX_THROTTLED = 8

---@type moonpit.Hook
return function(_, request)
  local asked = request.error.retry_after -- only where a repeat is safe, even of a creation
  if asked then return request.attempt <= MAX_THROTTLED and asked * (request.attempt + 1) / 2 end
  return request.repeatable and PASSING_STATUSES[request.error.status] and DELAYS[request.attempt] or false
end
