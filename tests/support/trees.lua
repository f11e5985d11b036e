-- Copies a made-up stream of entries as a download would.
local Policy = require "moonpit.policy"
local errors = require "moonpit.errors"
local tree = require "moonpit.tree"

local trees = {}

--- An entry is { path, type, target }. Returns the result, or nil and an error.
function trees.copy(entries, sink)
  local function source(visit)
    for _, given in ipairs(entries) do
      local entry, content = { path = given[1], type = given[2], target = given[3] }, { "new" }
      entry.mode, entry.size, entry.seconds, entry.nanoseconds = tonumber("755", 8), 3, 1000, 0
      visit(entry, function()
        return table.remove(content)
      end)
    end
  end
  local settings = { root = "tree", direction = "download", excluded = {}, max_bytes = 1 << 20, max_entries = 1000 }
  settings.policy = Policy.new({}, error)
  return errors.attempt(tree.copy, source, sink, settings)
end

return trees
