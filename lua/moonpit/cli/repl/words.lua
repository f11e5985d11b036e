-- The arguments of a REPL command, quoted as in a shell.
local host = require "moonpit.base.host"

local words = {}

---@param line string
---@return string[] words
---@return boolean open the line ends inside its last word
---@return string? quote that is not closed
function words.split(line)
  local list, current, quote, escaped = {}, nil, nil, false
  for character in line:gmatch(".") do
    if escaped or quote and character ~= quote and (quote == "'" or character ~= "\\") then
      current, escaped = (current or "") .. character, false
    elseif character == "\\" then
      escaped = true
    elseif character == "'" or character == '"' then
      current, quote = current or "", not quote and character or nil
    elseif character == " " or character == "\t" then
      list[#list + 1], current = current, nil
    else
      current = (current or "") .. character
    end
  end
  list[#list + 1] = current
  return list, current ~= nil, quote
end

---@param word string
---@return string
function words.escape(word)
  return (word:gsub("[][ \t\\'\"`$&|;<>(){}*?!#~]", "\\%0"))
end

--- For a host path: `~` is the home folder.
---@param word string
---@return string
function words.expand_home(word)
  local home = (word .. "/"):find("^~/") and host.variable("HOME")
  return home and home .. word:sub(2) or word
end

return words
