-- moonpit ls
local console = require "moonpit.cli.console"
local core = require "moonpit.core"
local json = require "moonpit.base.json"
local moonpit = require "moonpit"
local setup = require "moonpit.cli.setup"
local text = require "moonpit.base.text"

local ls = {
  summary = "List sandboxes, running or not.",
  examples = "   moonpit ls\n   moonpit ls --json | jq -r '.[].name'",
}

---@param container moonpit.Container
---@return table
function ls.describe(container)
  return {
    name = container.name,
    id = container.id,
    status = container.status,
    image = container.image,
    created_at = container.created_at,
    labels = container.labels,
  }
end

---@param options table
function ls.run(options)
  local client <close> = setup.connect(options)
  local containers = console.must(moonpit.provisioner(client):list())
  table.sort(containers, function(left, right)
    return core.precedes(left.name, right.name)
  end)
  local described, rows = json.list {}, { { "NAME", "ID", "STATUS", "AGE", "IMAGE" } }
  for index, container in ipairs(containers) do
    local age = console.span(os.time() - (container.created_at or os.time()))
    described[index] = ls.describe(container)
    rows[index + 1] = { container.name, container.short_id, container.status, age, text.printable(container.image) }
  end
  if options.json then return console.json(described) end
  console.write(console.table(rows))
end

return ls
