-- The tool that shows a file: text as numbered lines, and an image as an image.
local core = require "moonpit.core"
local encoding = require "moonpit.base.encoding"
local limits = require "moonpit.mcp.limits"
local output = require "moonpit.mcp.output"
local text = require "moonpit.base.text"

local MAX_IMAGE = 3840 << 10 -- 5 MiB as base64, which is the most that some models take
local MAX_LINES, FAR = 2000, 1 << 31
local SIGNATURES = {
  ["image/png"] = "^\x89PNG\r\n\x1A\n",
  ["image/jpeg"] = "^\xFF\xD8\xFF",
  ["image/gif"] = "^GIF8[79]a",
  ["image/webp"] = "^RIFF....WEBP",
}

local DESCRIPTION = "Read a file in the sandbox. Text comes as numbered lines, up to %d lines or %s at a time; the "
  .. "number and the tab after it are not in the file. A PNG, JPEG, GIF or WebP of up to %s comes as an image."

---@param box moonpit.Sandbox
---@param path string
---@return moonpit.mcp.Outcome?, moonpit.Error?
local function binary(box, path)
  local file = assert(box:download_files({ path }, { max_size = MAX_IMAGE }))[1]
  if file.error and file.error.code ~= "too_large" then return nil, file.error end
  for mime_type, signature in pairs(file.content and SIGNATURES or {}) do
    if file.content:find(signature) then
      local image = { data = core.to_base64(file.content), mimeType = mime_type }
      return { notes = { ("%s, %s"):format(mime_type, limits.size(#file.content)) }, image = image }
    end
  end
  local words = file.content and "%s is neither text nor a PNG, JPEG, GIF or WebP; examine or convert it with execute"
    or "%s is not text, and is over %s; if it is an image, make a smaller copy with execute"
  return { text = words:format(text.quote(path), limits.size(MAX_IMAGE)), failed = true }
end

---@param page moonpit.Page
---@param column integer
---@param cap integer
---@return moonpit.mcp.Outcome
local function numbered(page, column, cap)
  local first, total = assert(page.start_line), assert(page.total_lines)
  if total == 0 then return { notes = { "the file is empty" } } end
  if first > total then
    return { text = ("the file has %d lines; give a lower offset"):format(total), failed = true }
  end
  local lines, rest_of_line = {}, page.next_column
  for line in page.content:gmatch("([^\n]*)\n?") do
    if #lines == 0 and #line > cap then
      line = text.head(line, cap)
      rest_of_line = column + #line
    end
    line = page.encoding == "8-bit" and encoding.from_8bit(line) or line
    lines[#lines + 1] = ("%6d\t"):format(first + #lines) .. line
    if rest_of_line then break end
  end
  local shown, count = output.first_lines(lines, cap)
  local last = first + count - 1
  local note = rest_of_line and ("line %d goes on; read offset %d with column %d"):format(last, last, rest_of_line)
    or last < total and ("lines %d to %d of %d; read on with offset %d"):format(first, last, total, last + 1)
  return { text = shown, notes = { note or nil } }
end

---@param session moonpit.mcp.Session
---@return moonpit.mcp.Tool[]
return function(session)
  local cap = session.settings.max_output
  local tool = {
    name = "read",
    description = DESCRIPTION:format(MAX_LINES, limits.size(cap), limits.size(MAX_IMAGE)),
    read_only = true,
    parameters = {
      { "path", type = "string", required = true, description = "Absolute, or from the working directory" },
      { "offset", type = "integer", minimum = 0, maximum = FAR, default = 1, description = "The first line's number" },
      { "limit", type = "integer", minimum = 1, maximum = FAR, default = MAX_LINES, description = "How many lines" },
      { "column", type = "integer", minimum = 0, maximum = FAR, default = 0, description = "Bytes of it to skip" },
    },
  }

  function tool.run(place, arguments)
    local page, err = place.box:read(arguments.path, {
      offset = math.max(arguments.offset - 1, 0),
      limit = math.min(arguments.limit, MAX_LINES),
      column = arguments.column,
    })
    if page and page.encoding ~= "base64" then return numbered(page, arguments.column, cap) end
    if err and err.code ~= "too_large" then return nil, err end
    return binary(place.box, arguments.path)
  end

  return { tool }
end
