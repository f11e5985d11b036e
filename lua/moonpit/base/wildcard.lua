-- One name against one glob segment. The C library's fnmatch would answer by the host's locale, and the guest's
-- answer does not depend on one: characters are UTF-8 where both sides are, and otherwise bytes.

local wildcard = {}

---@alias moonpit.Atom "*"|fun(character: integer): boolean

local CLASSES = {
  alnum = "%w",
  alpha = "%a",
  blank = "[ \t]",
  cntrl = "%c",
  digit = "%d",
  graph = "%g",
  lower = "%l",
  print = "[%g ]",
  punct = "%p",
  space = "%s",
  upper = "%u",
  xdigit = "%x",
}

---@param bytes string
---@param at integer
---@param as_utf8 boolean
---@return integer character
---@return integer after
local function character_at(bytes, at, as_utf8)
  local byte = bytes:byte(at)
  if byte < 0x80 or not as_utf8 then return byte, at + 1 end
  return utf8.codepoint(bytes, at), utf8.offset(bytes, 2, at)
end

--- One member of a bracket: a named class, a range or a character.
---@param pattern string
---@param at integer
---@param as_utf8 boolean
---@return fun(character: integer): boolean
---@return integer after
local function read_member(pattern, at, as_utf8)
  local name, after_class = pattern:match("^%[:(%l+):%]()", at)
  if name then
    return function(character)
      return character < 0x80 and CLASSES[name] ~= nil and string.char(character):find(CLASSES[name]) ~= nil
    end,
      after_class
  end
  local low, after = character_at(pattern, at, as_utf8)
  local high = low
  if pattern:find("^%-[^]]", after) then
    high, after = character_at(pattern, after + 1, as_utf8)
  end
  return function(character)
    return character == low or low <= character and character <= high
  end, after
end

--- Gives nothing for a bracket that is never closed, which then stands for itself.
---@param pattern string
---@param at integer just inside it
---@param as_utf8 boolean
---@return moonpit.Atom?
---@return integer? after
local function read_bracket(pattern, at, as_utf8)
  local negated, members = pattern:find("^[!^]", at) ~= nil, {}
  at = negated and at + 1 or at
  while #members == 0 or pattern:sub(at, at) ~= "]" do
    if at > #pattern then return nil end
    members[#members + 1], at = read_member(pattern, at, as_utf8)
  end
  return function(character)
    for _, has in ipairs(members) do
      if has(character) then return not negated end
    end
    return negated
  end,
    at + 1
end

---@param pattern string
---@param at integer
---@param as_utf8 boolean
---@return moonpit.Atom
---@return integer after
local function read_atom(pattern, at, as_utf8)
  local mark = pattern:sub(at, at)
  if mark == "*" then return "*", at + 1 end
  if mark == "[" then
    local bracket, after = read_bracket(pattern, at + 1, as_utf8)
    if bracket and after then return bracket, after end
  end
  local wanted, after = character_at(pattern, at, as_utf8)
  return function(character)
    return mark == "?" or character == wanted
  end, after
end

local parsed = { [true] = setmetatable({}, { __mode = "v" }), [false] = setmetatable({}, { __mode = "v" }) }

---@param pattern string
---@param as_utf8 boolean
---@return moonpit.Atom[]
local function atoms_of(pattern, as_utf8)
  local atoms, at = parsed[as_utf8][pattern], 1
  if atoms then return atoms end
  atoms = {}
  while at <= #pattern do
    atoms[#atoms + 1], at = read_atom(pattern, at, as_utf8)
  end
  parsed[as_utf8][pattern] = atoms
  return atoms
end

---@param pattern string with `*`, `?` and brackets
---@param name string
---@return boolean
function wildcard.matches(pattern, name)
  if not pattern:find("[*?[]") then return pattern == name end
  local as_utf8 = utf8.len(pattern) ~= nil and utf8.len(name) ~= nil
  local atoms, index, at = atoms_of(pattern, as_utf8), 1, 1
  local star, star_end = nil, 1 -- only the latest star ever needs to take more
  while at <= #name do
    local atom, character, after = atoms[index], character_at(name, at, as_utf8)
    if atom == "*" then
      star, star_end, index = index, at, index + 1
    elseif atom and atom(character) then
      index, at = index + 1, after
    elseif star then
      star_end = select(2, character_at(name, star_end, as_utf8))
      index, at = star + 1, star_end
    else
      return false
    end
  end
  while atoms[index] == "*" do
    index = index + 1
  end
  return index > #atoms
end

return wildcard
