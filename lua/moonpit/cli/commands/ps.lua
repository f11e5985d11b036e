-- moonpit ps
local console = require "moonpit.cli.console"
local json = require "moonpit.base.json"
local text = require "moonpit.base.text"
local workspace = require "moonpit.cli.workspace"

local ps = { summary = "List a named sandbox's spawned processes.", operands = "NAME", examples = "   moonpit ps web" }

---@param parser table
function ps.define(parser)
  parser:argument("sandbox", "A named sandbox")
  parser:option("-u --user", "Those that run as this user"):argname("USER")
end

---@param box moonpit.Sandbox
---@param options { user: string?, json: boolean? }
function ps.show(box, options)
  local described, rows = json.list {}, { { "ID", "STATUS", "COMMAND" } }
  for index, process in ipairs(console.must(box:processes { user = options.user })) do
    described[index] = { id = process.id, command = process.command, tty = process.tty, exit_code = process.exit_code }
    local status = process.exit_code and "exited " .. process.exit_code or "running"
    rows[index + 1] = { process.id, status, text.printable(process.command) }
  end
  if options.json then return console.json(described) end
  console.write(console.table(rows))
end

ps.run = workspace.in_sandbox(ps.show)

return ps
