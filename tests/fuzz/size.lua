local size = require "moonpit.spec.size"

return {
  seeds = { "512m", "1.5G", "512MiB", "7 kb", "8388607t", "1048576" },
  run = function(bytes)
    local parsed = size.parse(bytes)
    assert(parsed == size.parse(bytes:upper()), "case matters")
    if not parsed then return end
    assert(math.type(parsed) == "integer" and parsed >= 0, "not a count")
    assert(size.parse(tostring(parsed)) == parsed, "a count does not read back")
  end,
}
