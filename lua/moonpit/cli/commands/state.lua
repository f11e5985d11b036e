-- moonpit state
local console = require "moonpit.cli.console"
local setup = require "moonpit.cli.setup"
local signals = require "moonpit.cli.signals"
local workspace = require "moonpit.cli.workspace"

local state = {
  summary = "Print a named sandbox's state, for resume and fork.",
  operands = "NAME",
  examples = "   moonpit state --snapshot web.tar.zst web >web.json",
}

---@param parser table
function state.define(parser)
  parser:argument("sandbox", "A named sandbox")
  parser:option("--snapshot", "What to restore if its container is gone"):argname("FILE")
end

---@param options table
---@return integer?
function state.run(options)
  return signals.run(function()
    local client <close> = setup.connect(options)
    local box <close> = workspace.sandbox(client, options)
    console.write(console.must(box:state { snapshot = options.snapshot }), "\n")
  end)
end

return state
