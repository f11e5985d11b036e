-- retry: whether to repeat an engine request that failed, and after how long.

local PASSING_STATUSES = { [500] = true, [502] = true, [503] = true, [504] = true }
local DELAYS = { 0.25, 0.5 }

---@type moonpit.Hook
return function(_, request)
  return request.repeatable and PASSING_STATUSES[request.error.status] and DELAYS[request.attempt] or false
end
