-- egress: whether a sandbox may reach a host. No spec can allow one, so none may.
local text = require "moonpit.base.text"

local REFUSAL = "the sandbox may not reach %s; allow that host in an egress hook"

---@type moonpit.Hook
return function(_, request)
  return nil, REFUSAL:format(text.quote(request.host))
end
