-- glob and grep.
local check = require "moonpit.base.check"
local encoding = require "moonpit.base.encoding"
local errors = require "moonpit.errors"
local glob = require "moonpit.base.glob"
local paths = require "moonpit.base.paths"
local text = require "moonpit.base.text"

local search = {}

---@class moonpit.GrepOptions
---@field path string? a folder or a file
---@field glob string?
---@field regex boolean? POSIX extended
---@field ignore_case boolean?
---@field context integer? lines before and after
---@field max_count integer?
---@field user string|integer|nil

---@alias moonpit.NearbyLine { line: integer, text: string, cut: true? }

---@class moonpit.Match
---@field path string
---@field line integer
---@field text string
---@field cut true? the line was long, and this is the part around the hit
---@field before moonpit.NearbyLine[]? with `context`
---@field after moonpit.NearbyLine[]?

local DEFAULT_LIMIT, MAX_LIMIT = 10000, 1000000
local MAX_PATTERN, MAX_CONTEXT, MAX_REPEATS = 8192, 50, 4096
local GLOB = { path = check.string, limit = check.integer(1, MAX_LIMIT), user = check.user }
local GREP = {
  path = check.string,
  glob = check.string,
  regex = check.boolean,
  ignore_case = check.boolean,
  context = check.integer(0, MAX_CONTEXT),
  max_count = check.integer(1, MAX_LIMIT),
  user = check.user,
}

---@param context moonpit.Context
---@param pattern string
---@param options { path: string?, limit: integer?, user: string|integer|nil }?
---@return { matches: string[], truncated: boolean }
function search.glob(context, pattern, options)
  check.value(pattern, check.string, "a pattern")
  options = check.options(options, GLOB, "glob option")
  local root = context:locate(options.path or ".", "read", "glob", options)
  local matches, truncated = context:channel(options):glob(root, glob.compile(pattern), options.limit or DEFAULT_LIMIT)
  for index, path in ipairs(matches) do
    matches[index] = paths.join(root, path)
  end
  return { matches = matches, truncated = truncated }
end

--- The bracket that starts at `at`, if one does. A class in it, such as [:alpha:], has a `]` that does not end it.
---@param pattern string
---@param at integer
---@return string?
local function bracket_at(pattern, at)
  local after = pattern:match("^%[^?%]?()", at)
  while after and after <= #pattern and pattern:sub(after, after) ~= "]" do
    after = pattern:match("^%[:%a+:%]()", after) or after + 1
  end
  return after and pattern:sub(at, after)
end

--- Whether the guest's compiler would make too many atoms of an expression: nested counts multiply.
---@param pattern string
---@return boolean
local function expands_too_far(pattern)
  local sizes, last, at = { 0 }, 0, 1
  while at <= #pattern and sizes[#sizes] <= MAX_REPEATS do -- so that no product overflows
    local token = pattern:match("^\\.", at)
      or bracket_at(pattern, at)
      or pattern:match("^{[%d,]+}", at)
      or pattern:sub(at, at)
    local count = token:match("^{.-(%d+),?}$")
    local added = count and last * math.max(math.min(tonumber(count) - 1, MAX_REPEATS), 0)
      or token == ")" and #sizes > 1 and table.remove(sizes)
      or 1
    if token == "(" then sizes[#sizes + 1] = 0 end
    sizes[#sizes], last = sizes[#sizes] + added, (count or token:find("^[*+?]")) and last + added or added
    at = at + #token
  end
  return sizes[#sizes] > MAX_REPEATS
end

--- The guest knows no cases in 8-bit text beyond ASCII's, so each other Latin-1 letter is given in both.
---@param expression string with no brackets of its own
---@return string
local function in_both_cases(expression)
  return (
    expression:gsub("[\xC0-\xD6\xD8-\xDE\xE0-\xF6\xF8-\xFE]", function(letter)
      return "[" .. letter .. string.char(letter:byte() ~ 0x20) .. "]"
    end)
  )
end

---@param pattern string
---@param options moonpit.GrepOptions
---@return moonpit.Needle
local function needle_for(pattern, options)
  local problem = pattern == "" and "is empty; give some text"
    or pattern:find("[\0\r\n]") and "holds a line end or a NUL; search for one line of it"
    or #pattern > MAX_PATTERN and ("is over %d bytes; search for a part of it"):format(MAX_PATTERN)
    or options.regex and expands_too_far(pattern) and "is too large once its counts are multiplied; use * or +"
  if problem then
    errors.raise(
      "SandboxError",
      ("the pattern %s %s"):format(text.quote(pattern), problem),
      { code = "invalid_pattern" }
    )
  end
  local needle = { text = pattern, regex = options.regex, ignore_case = options.ignore_case }
  if not pattern:find("[\x80-\xFF]") then return needle end
  if options.ignore_case and not options.regex then -- only the expression matcher knows other alphabets' cases
    needle.text, needle.regex = pattern:gsub("[][\\.*+?(){}|^$]", "\\%0"), true
  end
  local legacy = encoding.to_8bit(needle.text)
  if not legacy or legacy == needle.text then return needle end
  needle.legacy = options.ignore_case and not options.regex and in_both_cases(legacy) or legacy
  return needle
end

--- Returns the function that files each line under the matches that it is near.
---@param matches moonpit.Match[]
---@param context integer
---@return fun(found: moonpit.FoundLine, match: moonpit.Match?)
local function context_filer(matches, context)
  local recent = {}
  return function(found, match)
    local line = { line = found.line, text = found.text, cut = found.cut or nil }
    if recent.path ~= found.path then recent = { path = found.path, first = #matches + 1 } end
    for index = #matches, math.max(recent.first, #matches - context + 1), -1 do
      local after = assert(matches[index].after)
      if found.line - matches[index].line <= context and #after < context then after[#after + 1] = line end
    end
    while #recent > context or recent[1] and found.line - recent[1].line > context do
      table.remove(recent, 1)
    end
    if match then
      match.before, match.after = table.move(recent, 1, #recent, 1, {}), {}
    end
    recent[#recent + 1] = line
  end
end

---@param context moonpit.Context
---@param pattern string
---@param options moonpit.GrepOptions?
---@return { matches: moonpit.Match[], truncated: boolean }
function search.grep(context, pattern, options)
  check.value(pattern, check.string, "a pattern")
  options = check.options(options, GREP, "grep option")
  local root = context:locate(options.path or ".", "read", "grep", options)
  local needle, patterns = needle_for(pattern, options), options.glob and glob.compile(options.glob) or {}
  local matches, around = {}, options.context or 0
  local file_context = around > 0 and context_filer(matches, around)
  local truncated = context
    :channel(options)
    :search(root, patterns, needle, options.max_count or DEFAULT_LIMIT, around, function(found)
      local match = found.matches
          and { path = paths.join(root, found.path), line = found.line, text = found.text, cut = found.cut or nil }
        or nil
      if file_context then file_context(found, match) end
      matches[#matches + 1] = match
    end)
  return { matches = matches, truncated = truncated }
end

return search
