local parse = require "moonpit.cli.mount_flag"
local rule = require("moonpit.spec.mounts").RULE

return {
  seeds = {
    'dst=/v,ro,"volume-opt=o=a,b=""2"""',
    "type=tmpfs,target=/t,tmpfs-size=1m,tmpfs-mode=700",
    "type=bind,src=.,dst=/s",
  },
  run = function(bytes)
    local ok, result = pcall(parse, bytes)
    assert(ok and rule.accepts { result } or result:find("^%-%-mount: "), result)
  end,
}
