-- The moonpit program.
local encoding = require "moonpit.base.encoding"
local errors = require "moonpit.errors"
local host = require "moonpit.base.host"

local USAGE = "usage: moonpit run FILE.lua [ARGUMENTS]\n"

---@param argv string[]
local function run(argv)
  local path = argv[2]
  local source = encoding.decode(host.read(path, 64 << 20)):gsub("^#", "--")
  local chunk, problem = load(source, "@" .. path, "t")
  if not chunk then error(problem, 0) end
  _G.arg = table.move(argv, 0, #argv, -2, {})
  chunk(table.unpack(argv, 3))
end

---@param argv string[] with the program at 0
---@return integer status
return function(argv)
  if argv[1] ~= "run" or not argv[2] then
    io.stderr:write(USAGE)
    return 2
  end
  local ok, err = xpcall(run, function(err)
    return errors.is(err) and err or debug.traceback(tostring(err), 2)
  end, argv)
  if not ok then io.stderr:write("moonpit: ", tostring(err), "\n") end
  return ok and 0 or 1
end
