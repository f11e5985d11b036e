local shell_state = require "moonpit.process.shell_state"

return {
  seeds = { "/tmp\0A='x\ny'\nB=$'\\''\n\0export A='x\ny'\n\0000022\n\0\0" },
  run = function(bytes)
    for _, dump in ipairs { bytes, "/\0" .. (bytes:gsub("\0", "") .. "\0"):rep(2) .. "\0\0" } do
      local state = shell_state.parse(dump)
      local script = state and shell_state.restore(state, { variables = {}, exported = {} })
      assert(not state or state.folder:sub(1, 1) == "/" and not script:find("\0"), "a state that cannot be run")
    end
  end,
}
