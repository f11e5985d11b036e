local port_flags = require "moonpit.cli.port_flags"
local rules = require "moonpit.spec.ports"

return {
  seeds = { "80", "81:80/tcp", "127.0.0.2::80", "[::1]:81:80" },
  run = function(bytes)
    local entry = port_flags.parse(bytes)
    assert(not entry or rules.EXPOSED.accepts { entry }, "a flag gave what a spec refuses")
  end,
}
