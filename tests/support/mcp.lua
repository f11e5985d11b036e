-- A client of `moonpit mcp`, in the current revision.
local Peer = require "tests.support.rpc"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local mcp = {}

function mcp.params(fields, capabilities, revision)
  local meta = {
    ["io.modelcontextprotocol/protocolVersion"] = revision or "2026-07-28",
    ["io.modelcontextprotocol/clientCapabilities"] = capabilities or {},
  }
  return tables.merge(fields, { _meta = tables.merge(meta, fields and fields._meta) })
end

--- For a `<close>` variable. Each tool is a field of `peer.tools`, which gives its text and its whole result.
function mcp.start(...)
  local peer = Peer.start("mcp", "--image", support.DEBIAN, ...)
  peer.tools = setmetatable({}, {
    __index = function(_, name)
      return function(arguments)
        local result, fault = peer:call("tools/call", mcp.params { name = name, arguments = arguments })
        support.must(result, fault and fault.message)
        return result.content[1].text, result
      end
    end,
  })
  return peer
end

function mcp.run(peer, command)
  return (peer.tools.execute { command = command })
end

--- The listed tools, by name.
function mcp.listed(peer)
  local tools = {}
  for _, tool in ipairs(peer:call("tools/list", mcp.params()).tools) do
    tools[tool.name] = tool
  end
  return tools
end

function mcp.policy(folder, source)
  support.write_file(folder.path .. "/policy.lua", source)
  return "--policy=" .. folder.path .. "/policy.lua"
end

return mcp
