-- fingerprint: what must be equal for a container to be reused.
local canonical = require "moonpit.spec.canonical"
local text = require "moonpit.base.text"

---@type moonpit.Hook
return function(_, request)
  return text.sha256(canonical.text(request.spec, request.integer_cpus))
end
