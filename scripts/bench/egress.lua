-- What an allowlist adds to the start of a sandbox.
local measure = require "measure"
local moonpit = require "moonpit"

local ROUNDS, TARGET = 9, 1.1

---@param client moonpit.Client
---@param image string
return function(client, image)
  local function starting(egress)
    return function()
      local began = moonpit.now()
      local box <close> = assert(moonpit.managed(client, { image = image, egress = egress }))
      assert(box:execute({ "true" }).exit_code == 0)
      return moonpit.now() - began
    end
  end
  local allowlisted, plain = measure.medians(ROUNDS, 1, starting { allow = { "site.test" } }, starting(nil))
  measure.heading("Egress")
  measure.report("a plain start, to the first result", measure.duration(plain))
  measure.report("  with an allowlist", measure.duration(allowlisted), "within 10%", allowlisted <= plain * TARGET)
end
