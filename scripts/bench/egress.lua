-- What an allowlist adds to the start of a sandbox.
local measure = require "measure"
local moonpit = require "moonpit"

local ROUNDS, TARGET = 9, 1.1

---@param client moonpit.Client
---@param image string
return function(client, image)
  local function starting(egress)
    return function()
      return measure.first_result(moonpit.managed, client, { image = image, egress = egress })
    end
  end
  local allowlisted, plain = measure.medians(ROUNDS, 1, starting { allow = { "site.test" } }, starting(nil))
  measure.heading("Egress")
  measure.report_time("a plain start, to the first result", plain)
  measure.report("  with an allowlist", measure.duration(allowlisted), "within 10%", allowlisted <= plain * TARGET)
end
