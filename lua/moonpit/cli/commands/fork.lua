-- moonpit fork
local resume = require "moonpit.cli.commands.resume"
local tables = require "moonpit.base.tables"

return tables.merge(resume, {
  summary = "Start a new sandbox from a saved state, and print its name.",
  examples = "   moonpit fork --name attempt-2 web.json",
})
