-- What the specs of the file tools and of trees share.
local assert = require "luassert"
local lfs = require "lfs"
local support = require "tests.support"

local files = {}

-- fuse-overlayfs takes no name over 251 bytes, so the longest of all has a test of its own, on a volume.
files.ODD_NAMES =
  { "a:b", "trailing ", "new\nline", "-dash", "caf\xE9", "café", "e\u{301}", "%41 +&?#", "b\\*[", ("n"):rep(251) }

function files.octal(digits)
  return tonumber(digits, 8)
end

--- Runs a command in the sandbox that must succeed, and returns its output.
function files.run(box, command, options)
  local result = box:execute(command, options)
  assert.equal(0, result.exit_code, result.output)
  return result.output
end

function files.on_host(folder, command)
  local output, code = support.shell(("cd %s && %s"):format(support.quote(folder), command))
  assert.equal(0, code, output)
  return output
end

--- Uploads a table of contents by path.
function files.put(box, contents)
  local list = {}
  for path, content in pairs(contents) do
    table.insert(list, { path, content })
  end
  for _, outcome in ipairs(box:upload_files(list)) do
    support.must(not outcome.error, outcome.error)
  end
end

function files.get(box, path)
  local outcome = box:download_files({ path })[1]
  return support.must(outcome.content, outcome.error)
end

function files.column(rows, field)
  local values = {}
  for index, row in ipairs(rows) do
    values[index] = row[field]
  end
  return values
end

--- The reasons for which a transfer skipped entries, by path.
function files.skipped(result)
  local reasons = {}
  for _, entry in ipairs(result.skipped) do
    reasons[entry.path] = entry.reason
  end
  return reasons
end

--- A host folder's names, sorted.
function files.names(folder)
  local names = {}
  for name in lfs.dir(folder) do
    if name ~= "." and name ~= ".." then table.insert(names, name) end
  end
  table.sort(names)
  return names
end

--- Everything below a host folder that a transfer must keep, by path.
function files.survey(folder, found, prefix)
  found, prefix = found or {}, prefix or ""
  for _, name in ipairs(files.names(folder)) do
    local path = folder .. "/" .. name
    local stat = lfs.symlinkattributes(path)
    found[prefix .. name] = {
      kind = stat.mode,
      permissions = stat.permissions,
      time = stat.modification,
      target = stat.mode == "link" and stat.target or nil,
      content = stat.mode == "file" and support.read_file(path) or nil,
    }
    if stat.mode == "directory" then files.survey(path, found, prefix .. name .. "/") end
  end
  return found
end

--- A generator that leaves math.random alone.
function files.random(seed)
  local random = {}
  function random.integer(low, high)
    seed = seed * 6364136223846793005 + 1442695040888963407
    return low + (seed >> 33) % (high - low + 1)
  end
  function random.pick(choices)
    return choices[random.integer(1, #choices)]
  end
  function random.text(pieces, least, most)
    local parts = {}
    for index = 1, random.integer(least, most) do
      parts[index] = random.pick(pieces)
    end
    return table.concat(parts)
  end
  return random
end

local function grow(random, folder, depth, script)
  for _, name in ipairs(files.ODD_NAMES) do
    local path, kind = folder .. "/" .. name, random.pick { "file", "file", "link", "folder", "nothing" }
    local quoted = support.quote(path)
    if kind == "folder" and depth > 0 then
      support.must(lfs.mkdir(path))
      grow(random, path, depth - 1, script)
      table.insert(script, ("chmod %s %s"):format(random.pick { "755", "700", "555", "777" }, quoted))
    elseif kind == "link" then
      support.must(lfs.link(random.pick(files.ODD_NAMES), path, true))
    else
      support.write_file(path, random.text({ "a", "\0", "\r\n", "\xFF" }, 0, 9):rep(random.pick { 1, 1, 1, 40000 }))
      table.insert(script, ("chmod %s %s"):format(random.pick { "644", "600", "755", "444", "666" }, quoted))
    end
    table.insert(script, ("touch -h -d @%d %s"):format(random.integer(1, 2000000000), quoted))
  end
end

--- Fills a host folder with files, folders and links of odd names, modes and times.
function files.grow_tree(folder, seed)
  local script = {}
  local scratch <close> = support.scratch()
  grow(files.random(seed), folder, 2, script)
  support.write_file(scratch.path .. "/script", table.concat(script, "\n"))
  files.on_host(scratch.path, "sh -e script")
end

--- Runs Lua source in the program as it is shipped, and returns what it printed.
function files.in_child(source, environment)
  local scratch <close> = support.scratch()
  support.write_file(scratch.path .. "/child.lua", source)
  return files.on_host(".", ("%s build/moonpit run %s/child.lua"):format(environment or "", scratch.path))
end

return files
