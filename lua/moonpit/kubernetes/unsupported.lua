-- The error for what has no meaning on Kubernetes.
local errors = require "moonpit.errors"

---@param what string
---@param remedy string
return function(what, remedy)
  errors.raise("UnsupportedError", ("%s is not possible on Kubernetes; %s"):format(what, remedy))
end
