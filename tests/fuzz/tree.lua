-- A line for each entry: a letter for its type, its path, and after > a link's target.
local trees = require "tests.support.trees"

local TYPES = { d = "directory", f = "file", l = "symlink" }

local function checking_sink()
  local sink, open = { finish = function() end }, {}
  function sink.add(_, entry)
    if entry.path ~= "" then
      local parent, name = entry.path:match("^(.+)/(.*)$")
      name = name or entry.path
      assert(open[#open] == (parent or "") and name ~= "" and name ~= "." and name ~= ".." and not name:find("[/\0]"))
    end
    assert(entry.type ~= "symlink" or entry.target:sub(1, 1) ~= "/")
    if entry.type == "directory" then table.insert(open, entry.path) end
  end
  function sink.leave(_, entry)
    assert(table.remove(open) == entry.path)
  end
  return sink
end

return {
  seeds = { "d\nda\nfa/b\nla/c>../a\nfb", "d\nla>/etc\nfa/x\nf../x" },
  run = function(bytes)
    local entries = {}
    for letter, path, target in bytes:gmatch("([^\n])([^\n>]*)>?([^\n]*)") do
      table.insert(entries, { path, TYPES[letter] or "fifo", target })
    end
    trees.copy(entries, checking_sink())
  end,
}
