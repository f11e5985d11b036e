-- The moonpit program: from its arguments to a subcommand, and from a mistake to one line.
local arguments = require "moonpit.cli.arguments"
local console = require "moonpit.cli.console"

local USAGE_STATUS, FAILURE_STATUS = 2, 1

---@param argv string[] with the program at 0
---@return integer status
return function(argv)
  local options, problem = arguments.parse(argv)
  if not options then
    console.complain(problem)
    return USAGE_STATUS
  end
  local command = require("moonpit.cli.commands." .. options.command)
  local ok, status = pcall(command.run, options)
  if ok then return status or 0 end
  console.complain(status, options.json)
  return command.failure_status or FAILURE_STATUS
end
