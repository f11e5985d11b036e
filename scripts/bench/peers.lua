-- moonpit beside its peers. python/main.py sets the work, and contestant.lua does it from Lua.
local measure = require "measure"
local text = require "moonpit.base.text"

local COMMAND = [[
  cd %s && environment=$(scripts/python-env.sh scripts/bench/requirements.txt) &&
  MOONPIT_PROGRAM=$PWD/build/moonpit PYTHONPATH=$PWD/scripts/python/src \
    "$environment/bin/python" scripts/bench/python/main.py %s
]]

---@param _ moonpit.Client
---@param image string
return function(_, image)
  local command = COMMAND:format(text.shell_word(measure.ROOT), text.shell_word(image))
  io.stdout:flush()
  assert(os.execute(command), "the benchmarks beside the peers failed")
end
