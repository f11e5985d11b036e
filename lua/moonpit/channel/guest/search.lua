-- Listing, globbing and searching, through the guest.
local fields = require "moonpit.channel.guest.fields"
local loop = require "moonpit.loop"
local protocol = require "moonpit.channel.guest.protocol"

local OPERATION = protocol.operation

---@class moonpit.GuestChannel
local search = {}

---@class moonpit.Needle
---@field text string
---@field legacy string? its spelling in 8-bit text, if that differs
---@field regex boolean?
---@field ignore_case boolean?

---@class moonpit.FoundLine
---@field path string from the root; empty when the root is the file
---@field line integer
---@field text string
---@field matches boolean or else it is context
---@field cut boolean

local MAX_LINE = 2000
local MAX_RESULT = 64 << 20 -- a count alone would let long paths and lines fill gigabytes

--- Gives each item of a request to `on_item`, and returns whether the list was cut short.
---@param channel moonpit.GuestChannel
---@param operation integer
---@param root string
---@param arguments string
---@param most integer items
---@param on_item fun(stream: moonpit.Stream, item: string)
---@return boolean truncated
local function each_item(channel, operation, root, arguments, most, on_item)
  local stream <close> = channel.connection:request(operation, root .. "\0" .. arguments)
  local deadline, room = loop.deadline(channel.patience), MAX_RESULT
  while true do
    local kind, item = stream:next(deadline)
    if not item then return stream:fields("B", root, deadline) ~= 0 end
    most, room = most - 1, room - #item
    if kind ~= protocol.frame.ITEM or most < 0 then stream:reject("more than was asked for") end
    if room < 0 then return true end
    on_item(stream, item)
  end
end

--- A folder's entries, by name.
---@param path string
---@param limit integer
---@return moonpit.Entry[]
---@return boolean truncated
function search:list(path, limit)
  local entries, unreadable = {}, nil
  local arguments = ("<BI8"):pack(0, limit) .. fields.texts {}
  local truncated = each_item(self, OPERATION.WALK, path, arguments, limit, function(stream, item)
    local at = 1
    while at <= #item do
      if #entries == limit then stream:reject("more than was asked for") end
      local status, name, stat_at = stream:unpack("<I4s4", item, at)
      if status ~= 0 then unreadable = stream.error_for(status, path) end
      entries[#entries + 1], at = fields.entry(stream, fields.relative(stream, name), item, stat_at)
    end
  end)
  if unreadable then error(unreadable) end
  return entries, truncated
end

---@param root string
---@param patterns string[] compiled
---@param limit integer
---@return string[] paths from the root
---@return boolean truncated
function search:glob(root, patterns, limit)
  local found = {}
  return found,
    each_item(self, OPERATION.GLOB, root, ("<I4"):pack(limit) .. fields.texts(patterns), limit, function(stream, item)
      found[#found + 1] = fields.relative(stream, item)
    end)
end

--- Gives `on_line` each match and each line of context, once and in order.
---@param root string
---@param patterns string[] compiled; none for every file
---@param needle moonpit.Needle
---@param limit integer matches
---@param context integer
---@param on_line fun(line: moonpit.FoundLine)
---@return boolean truncated
function search:search(root, patterns, needle, limit, context, on_line)
  local flags = (needle.regex and protocol.search.REGEX or 0)
    | (needle.ignore_case and protocol.search.IGNORE_CASE or 0)
  local arguments = ("<I4B"):pack(limit, context)
    .. fields.texts(patterns)
    .. ("Bzz"):pack(flags, needle.text, needle.legacy or "")
  local matches_left, lines_left = limit, limit * (2 * context + 1)
  return each_item(self, OPERATION.SEARCH, root, arguments, lines_left, function(stream, item)
    local path, at = stream:unpack("<s4", item)
    if path ~= "" then fields.relative(stream, path) end
    while at <= #item do
      local number, marks, text
      number, marks, text, at = stream:unpack("<i8Bs4", item, at)
      local matches = marks & protocol.line.MATCHES ~= 0
      matches_left, lines_left = matches_left - (matches and 1 or 0), lines_left - 1
      if matches_left < 0 or lines_left < 0 or #text > MAX_LINE then stream:reject("more than was asked for") end
      on_line { path = path, line = number, text = text, matches = matches, cut = marks & protocol.line.CUT ~= 0 }
    end
  end)
end

return search
