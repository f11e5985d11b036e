-- admit: whether a spec may run at all. Whoever reaches an engine's socket owns its machine.
local paths = require "moonpit.base.paths"
local text = require "moonpit.base.text"

local REFUSAL = "mounting %s would give the sandbox the engine socket %s, and with it the host; mount a narrower "
  .. "folder, or allow it in an admit hook that sets request.allow_engine_socket = true before it proceeds"

---@type moonpit.Hook
return function(_, request)
  if request.allow_engine_socket then return request.spec end
  for _, mount in ipairs(request.host_mounts(request.spec)) do
    for _, socket in ipairs(request.engine_sockets()) do
      if paths.within(socket, mount.path) then return nil, REFUSAL:format(text.quote(mount.source), socket) end
    end
  end
  return request.spec
end
