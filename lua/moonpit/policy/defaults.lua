-- defaults: the value of each field that a spec leaves unset.
local core = require "moonpit.core"
local text = require "moonpit.base.text"

---@type moonpit.Hook
return function()
  return {
    name = "moonpit-" .. text.hex(core.random(6)),
    volumes = {},
    working_dir = "/workspace",
    max_lifetime_seconds = 3600,
    labels = {},
    mem_limit = "2g",
    cpus = 2.0,
    network_mode = "none",
    pids_limit = 512,
    no_new_privileges = true,
    cap_drop_all = true,
    cap_add = {},
    pull = "missing",
  }
end
