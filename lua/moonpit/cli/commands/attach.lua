-- moonpit attach
local console = require "moonpit.cli.console"
local terminal = require "moonpit.cli.attach"
local workspace = require "moonpit.cli.workspace"

local attach = {
  summary = "Follow a spawned process and type to it, until it ends.",
  operands = "NAME ID",
  examples = "   moonpit attach web 3f9c01ab\n\nCtrl-C leaves it running, or Ctrl-] if it has a terminal.",
  failure_status = 125,
}

---@param parser table
function attach.define(parser)
  parser:argument("sandbox", "A named sandbox")
  parser:argument("id", "As moonpit ps shows it")
  parser:option("-u --user", "The user that it runs as"):argname("USER")
end

attach.run = workspace.in_sandbox(function(box, options)
  return terminal.follow(console.must(box:process(options.id, { user = options.user })))
end)

return attach
