local clock = require "moonpit.docker.clock"
local dates = require "moonpit.base.dates"

--- As an engine words a duration.
local function worded(seconds)
  local hours = (seconds + 1800) // 3600
  if seconds < 2 then return seconds < 1 and "Less than a second" or "1 second" end
  if seconds < 60 then return seconds .. " seconds" end
  if seconds < 3600 then return seconds < 120 and "About a minute" or seconds // 60 .. " minutes" end
  if hours < 48 then return hours == 1 and "About an hour" or hours .. " hours" end
  if hours < 24 * 14 then return hours // 24 .. " days" end
  if hours < 24 * 60 then return hours // (24 * 7) .. " weeks" end
  return hours < 24 * 730 and hours // (24 * 30) .. " months" or seconds // (86400 * 365) .. " years"
end

describe("the engine's clock", function()
  it("bounds every duration that a status can word", function()
    math.randomseed(5)
    for _ = 1, 3000 do
      local seconds = math.random(0, 1 << math.random(28))
      for _, form in ipairs { "Up %s", "Up %s (Paused)", "Exited (137) %s ago" } do
        local least, most = clock.span(form:format(worded(seconds)))
        assert(least <= seconds and seconds < most, seconds)
      end
    end
    assert.same({ 300, 360 }, { clock.span("Up 5 minutes") })
    for _, status in ipairs { "Created", "", "Up 5 fortnights", "Up 123456 days", 5 } do
      assert.is_nil((clock.span(status)))
    end
  end)

  it("reads a Date header", function()
    for time = 0, 1 << 32, 7654321 do
      assert.equal(time, dates.from_header(os.date("!%a, %d %b %Y %H:%M:%S GMT", time)))
    end
    assert.is_nil(dates.from_header(nil))
    assert.is_nil(dates.from_header("Tue, 01 Foo 2028 00:00:00 GMT"))
  end)
end)
