-- moonpit beside its peers. python/main.py sets the work, and contestant.lua does it from Lua.
local measure = require "measure"

local SCRIPT = [[
  environment=$(scripts/python-env.sh scripts/bench/requirements.txt) &&
  MOONPIT_PROGRAM=$PWD/build/moonpit PYTHONPATH=$PWD/scripts/python/src \
    "$environment/bin/python" scripts/bench/python/main.py
]]

---@param _ moonpit.Client
---@param image string
return function(_, image)
  measure.delegate(SCRIPT, image)
end
