-- moonpit on a private cluster. Only a process in that cluster's network reaches it, so pods.lua does the work there.
local measure = require "measure"

local SCRIPT = "scripts/cluster.sh with build/moonpit run scripts/bench/pods.lua"

---@param _ moonpit.Client
---@param image string
return function(_, image)
  measure.delegate(SCRIPT, image)
end
