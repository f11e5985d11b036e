-- moonpit on a private cluster. Only a process in that cluster's network reaches it, so pods.lua does the work there.
local COMMAND = [[
  cd '%s/../..' && scripts/setup.sh kubernetes &&
  scripts/cluster.sh with build/moonpit run scripts/bench/pods.lua '%s'
]]

---@param _ moonpit.Client
---@param image string
return function(_, image)
  local folder = arg[0]:match "^(.*)/" or "."
  io.stdout:flush()
  assert(os.execute(COMMAND:format(folder:gsub("'", [['\'']]), image)), "the benchmarks on Kubernetes failed")
end
