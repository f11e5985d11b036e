-- A manifest in a Lua file, for `moonpit apply` and `:apply`.
local console = require "moonpit.cli.console"
local encoding = require "moonpit.base.encoding"
local host = require "moonpit.base.host"
local paths = require "moonpit.base.paths"
local text = require "moonpit.base.text"

local manifest = {}

local MAX_FILE = 64 << 20

--- Host paths in the file start from its folder.
---@param box moonpit.Sandbox
---@param path string
---@param user string?
---@return moonpit.ApplyResult
function manifest.apply(box, path, user)
  local chunk, problem = load(encoding.decode(host.read(path, MAX_FILE)), "@" .. path, "t")
  if not chunk then error(problem, 0) end
  local given = chunk()
  if type(given) ~= "table" then
    error(("%s returns no manifest; end it with return { entries = { ... } }"):format(text.quote(path)), 0)
  end
  return console.must(box:apply(given, { base = host.real_path((paths.split(path))), user = user }))
end

return manifest
