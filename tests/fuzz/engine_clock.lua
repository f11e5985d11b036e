local clock = require "moonpit.docker.clock"
local dates = require "moonpit.base.dates"

return {
  seeds = {
    "Up 5 minutes",
    "Exited (0) About an hour ago",
    "Tue, 29 Feb 2028 23:59:59 GMT",
    "2028-02-29T01:02:03.4+02:00",
  },
  run = function(bytes)
    local least, most = clock.span(bytes)
    assert(not least or least >= 0 and most > least, "the bounds are crossed")
    assert(math.type(dates.from_header(bytes) or 0) == "integer", "a header's time is not whole")
    assert(math.type(dates.from_stamp(bytes) or 0) == "integer", "a stamp's time is not whole")
  end,
}
