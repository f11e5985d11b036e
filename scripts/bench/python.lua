-- The Python package against its peers. The work is in python/.
local COMMAND = [[
  cd '%s/../..' && environment=$(scripts/python-env.sh) &&
  MOONPIT_PROGRAM=$PWD/build/moonpit PYTHONPATH=$PWD/scripts/python/src \
    "$environment/bin/python" scripts/bench/python/main.py '%s'
]]

---@param _ moonpit.Client
---@param image string
return function(_, image)
  local folder = arg[0]:match "^(.*)/" or "."
  io.stdout:flush()
  assert(os.execute(COMMAND:format(folder:gsub("'", [['\'']]), image)), "the Python benchmarks failed")
end
