-- Glob patterns in the form that matchers take: no braces, and a leading slash when a whole path is meant.
local errors = require "moonpit.errors"
local text = require "moonpit.base.text"
local wildcard = require "moonpit.base.wildcard"

local glob = {}

local MAX_LENGTH, MAX_EXPANSIONS, MAX_SEGMENTS = 4096, 1000, 63

---@param pattern string
---@param problem string
local function refuse(pattern, problem)
  local message = ("the pattern %s %s"):format(text.quote(pattern), problem)
  errors.raise("FileError", message, { code = "invalid_path", pattern = pattern })
end

--- The leftmost balanced group that has a comma of its own, as the positions of its brace, commas and brace.
---@param pattern string
---@return integer[]?
local function first_group(pattern)
  local open, first = {}, nil
  for at, mark in pattern:gmatch("()([{},])") do
    if mark == "{" then open[#open + 1] = {} end
    if #open > 0 then table.insert(open[#open], at) end
    local closed = mark == "}" and table.remove(open)
    if closed and #closed > 2 and (not first or closed[1] < first[1]) then first = closed end
  end
  return first
end

---@param pattern string
---@return string[]
local function expand_braces(pattern)
  local expanded, pending = {}, { pattern }
  while #pending > 0 do
    local current = table.remove(pending)
    local group = first_group(current) or {}
    if #group == 0 then expanded[#expanded + 1] = current end
    for i = #group - 1, 1, -1 do
      local choice = current:sub(group[i] + 1, group[i + 1] - 1)
      pending[#pending + 1] = current:sub(1, group[1] - 1) .. choice .. current:sub(group[#group] + 1)
    end
    if #expanded + #pending > MAX_EXPANSIONS then
      refuse(pattern, ("has over %d alternatives; use * in place of some braces"):format(MAX_EXPANSIONS))
    end
  end
  return expanded
end

---@param pattern string
---@return string
local function normalize(pattern)
  local segments = {}
  for segment in pattern:gmatch("[^/]+") do
    if segment == ".." then refuse(pattern, "has a .. segment; give the folder as `path` instead") end
    if segment ~= "." then segments[#segments + 1] = segment end
  end
  if #segments > MAX_SEGMENTS then refuse(pattern, ("has over %d segments; use **"):format(MAX_SEGMENTS)) end
  -- A trailing slash asks for a folder, and an empty name matches no file.
  if pattern:sub(-1) == "/" and segments[#segments] ~= "**" then return "" end
  return (pattern:find("/", 1, true) and "/" or "") .. table.concat(segments, "/")
end

--- Raises a FileError for a pattern that cannot be used.
---@param pattern string
---@return string[]
function glob.compile(pattern)
  if pattern == "" or pattern:find("\0", 1, true) then
    refuse(pattern, "is empty or holds a NUL; try * for any name")
  end
  if #pattern > MAX_LENGTH then refuse(pattern, ("is over %d bytes long; shorten it"):format(MAX_LENGTH)) end
  local patterns = expand_braces(pattern)
  for index, expanded in ipairs(patterns) do
    patterns[index] = normalize(expanded)
  end
  return patterns
end

---@param pattern string
---@param path string
---@return boolean
local function matches_path(pattern, path)
  local segments = {}
  for segment in pattern:gmatch("[^/]+") do
    segments[#segments + 1] = segment
  end
  local places = { true }
  for name in path:gmatch("[^/]+") do
    local reached = {}
    for place, segment in ipairs(segments) do
      if places[place] and segment == "**" then
        places[place + 1], reached[place], reached[place + 1] = true, true, true
      elseif places[place] and wildcard.matches(segment, name) then
        reached[place + 1] = true
      end
    end
    places = reached
  end
  return places[#segments + 1] == true
end

--- Matches on the host as the guest matches exclusions: names that start with a dot are not special.
---@param patterns string[] compiled
---@param path string relative
---@return boolean
function glob.matches(patterns, path)
  for _, pattern in ipairs(patterns) do
    local anchored = pattern:sub(1, 1) == "/"
    if anchored and matches_path(pattern, path) then return true end
    if not anchored and wildcard.matches(pattern, path:match("^.*/(.*)$") or path) then return true end
  end
  return false
end

return glob
