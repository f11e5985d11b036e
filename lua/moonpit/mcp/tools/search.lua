-- The tools that find files and lines.
local limits = require "moonpit.mcp.limits"
local output = require "moonpit.mcp.output"
local paths = require "moonpit.base.paths"
local text = require "moonpit.base.text"

local MAX_FILES, MAX_MATCHES = 1000, 500
local FOLDER = { "path", type = "string", default = ".", description = "The folder, if not the working directory" }

---@param entry moonpit.FileInfo
---@return string
local function entry_line(entry)
  local name = select(2, paths.split(entry.path))
  if entry.is_dir then return text.printable(name) .. "/" end
  if entry.target then return text.printable(name .. " -> " .. entry.target) end
  return ("%s (%s)"):format(text.printable(name), entry.type == "file" and limits.size(entry.size) or entry.type)
end

--- As grep prints them. A line that lies near two matches comes once.
---@param matches moonpit.Match[]
---@return string[]
local function match_lines(matches)
  local lines, path, last = {}, "", 0
  local function add(found, mark)
    if found.line <= last then return end
    last = found.line
    local content = found.cut and found.text .. " [cut]" or found.text
    lines[#lines + 1] = table.concat({ text.printable(path), found.line, content }, mark)
  end
  for index, match in ipairs(matches) do
    if match.path ~= path then
      path, last = match.path, 0
    end
    for _, found in ipairs(match.before or {}) do
      add(found, "-")
    end
    add(match, ":")
    local following = matches[index + 1]
    for _, found in ipairs(match.after or {}) do
      if not (following and following.path == path and following.line <= found.line) then add(found, "-") end
    end
  end
  return lines
end

---@param session moonpit.mcp.Session
---@return moonpit.mcp.Tool[]
return function(session)
  local cap = session.settings.max_output

  ---@param lines string[]
  ---@param truncated boolean
  ---@param if_none string
  ---@param advice string
  ---@return moonpit.mcp.Outcome
  local function listing(lines, truncated, if_none, advice)
    local shown, count = output.first_lines(lines, cap)
    local note = (truncated or count < #lines)
      and "this is not all: a limit was hit, or something is unreadable; " .. advice
    return { text = shown, notes = { note or count == 0 and if_none or nil } }
  end

  local ls = {
    name = "ls",
    description = ("List one folder of the sandbox, with dot-files and sizes, in up to %s."):format(limits.size(cap)),
    read_only = true,
    parameters = { FOLDER },
  }
  function ls.run(place, arguments)
    local result, err = place.box:ls(arguments.path)
    if not result then return nil, err end
    local lines = {}
    for index, entry in ipairs(result.entries) do
      lines[index] = entry_line(entry)
    end
    return listing(lines, result.truncated, "the folder is empty", "use glob with a pattern")
  end

  local glob = {
    name = "glob",
    description = ("Find up to %d files by name. A pattern has *, ?, [a-z], {a,b} and **. "):format(MAX_FILES)
      .. "Without a slash it matches at any depth. A name that starts with a dot matches only if the pattern does.",
    read_only = true,
    parameters = { { "pattern", type = "string", required = true, description = "Such as src/**/*.py" }, FOLDER },
  }
  function glob.run(place, arguments)
    local pattern, folder = arguments.pattern, arguments.path
    if pattern:sub(1, 1) == "/" and folder == FOLDER.default then
      folder, pattern = pattern:match("^([^*?[{\\]*)(/.*)$") -- a model means an absolute path by it
    end
    local result, err = place.box:glob(pattern, { path = folder == "" and "/" or folder, limit = MAX_FILES })
    if not result then return nil, err end
    local lines = {}
    for index, path in ipairs(result.matches) do
      lines[index] = text.printable(path)
    end
    return listing(lines, result.truncated, "no file matches", "narrow the pattern or the path")
  end

  local grep = {
    name = "grep",
    description = ("Find up to %d lines in text files, as path:line:text. "):format(MAX_MATCHES)
      .. "The pattern is literal unless `regex` is set. A line is cut to 2,000 bytes.",
    read_only = true,
    parameters = {
      { "pattern", type = "string", required = true, description = "The text to find, within one line" },
      { "path", type = "string", default = ".", description = "A file or folder, if not the working directory" },
      { "glob", type = "string", description = "Only files that match this, such as *.py" },
      { "regex", type = "boolean", description = "The pattern is a POSIX extended regular expression" },
      { "ignore_case", type = "boolean", description = "Match either case" },
      { "context", type = "integer", minimum = 0, maximum = 50, description = "Lines to show around each match" },
    },
  }
  function grep.run(place, arguments)
    local result, err = place.box:grep(arguments.pattern, {
      path = arguments.path,
      glob = arguments.glob,
      regex = arguments.regex,
      ignore_case = arguments.ignore_case,
      context = arguments.context,
      max_count = MAX_MATCHES,
    })
    if not result then return nil, err end
    local if_none = arguments.regex and "no line matches" or "no line has this literal text"
    return listing(match_lines(result.matches), result.truncated, if_none, "narrow the pattern, the path or the glob")
  end

  return { ls, glob, grep }
end
