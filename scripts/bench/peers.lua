-- moonpit beside its peers. python/main.py sets the work, and contestant.lua does it from Lua.
local COMMAND = [[
  cd '%s/../..' && environment=$(scripts/python-env.sh scripts/bench/requirements.txt) &&
  MOONPIT_PROGRAM=$PWD/build/moonpit PYTHONPATH=$PWD/scripts/python/src \
    "$environment/bin/python" scripts/bench/python/main.py '%s'
]]

---@param _ moonpit.Client
---@param image string
return function(_, image)
  local folder = arg[0]:match "^(.*)/" or "."
  io.stdout:flush()
  assert(os.execute(COMMAND:format(folder:gsub("'", [['\'']]), image)), "the benchmarks beside the peers failed")
end
