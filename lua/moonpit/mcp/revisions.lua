-- The revisions of MCP. Since 2026-07-28 each request names its own; before that, `initialize` settled one.
local message = require "moonpit.rpc.message"
local rpc = require "moonpit.rpc"
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

local revisions = { SUPPORTED = { "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" } }

--- How one request is to be answered.
---@class moonpit.mcp.Terms
---@field revision string
---@field stateless boolean? the server may send no requests of its own
---@field elicits boolean the client can put a form to its user

local CURRENT, LAST_WITH_HANDSHAKE, FIRST_WITH_ELICITATION = table.unpack(revisions.SUPPORTED)
local VERSION, CAPABILITIES = "io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientCapabilities"
local UNSUPPORTED_VERSION = -32022

--- A client that names no mode has forms.
---@param capabilities table
---@return boolean
local function has_forms(capabilities)
  local modes = capabilities.elicitation
  return type(modes) == "table" and (modes.form ~= nil or modes.url == nil)
end

--- Takes the client's revision if it can, and otherwise offers the last that has a handshake.
---@param params table of `initialize`
---@return moonpit.mcp.Terms
function revisions.negotiate(params)
  local wanted = params.protocolVersion
  if type(wanted) ~= "string" or type(params.capabilities) ~= "table" then
    rpc.fail(message.INVALID_PARAMS, 'initialize needs "protocolVersion" and "capabilities"')
  end
  local revision = wanted ~= CURRENT and tables.contains(revisions.SUPPORTED, wanted) and wanted or LAST_WITH_HANDSHAKE
  return { revision = revision, elicits = revision >= FIRST_WITH_ELICITATION and has_forms(params.capabilities) }
end

---@param params table
---@param agreed moonpit.mcp.Terms? by `initialize`
---@return moonpit.mcp.Terms
function revisions.terms(params, agreed)
  local meta = type(params._meta) == "table" and params._meta or {}
  local wanted, capabilities = meta[VERSION], meta[CAPABILITIES]
  if agreed and (wanted == nil or wanted == agreed.revision) then return agreed end
  if type(wanted) == "string" and wanted ~= CURRENT then
    local words = "a request cannot name the revision %s; name %s, or agree on an older one with initialize"
    local data = { supported = revisions.SUPPORTED, requested = wanted }
    rpc.fail(UNSUPPORTED_VERSION, words:format(text.quote(wanted), CURRENT), data)
  end
  if wanted ~= CURRENT or type(capabilities) ~= "table" then
    local words = 'give "%s" and "%s" in "_meta", or call initialize first'
    rpc.fail(message.INVALID_PARAMS, words:format(VERSION, CAPABILITIES))
  end
  return { revision = CURRENT, stateless = true, elicits = has_forms(capabilities) }
end

return revisions
