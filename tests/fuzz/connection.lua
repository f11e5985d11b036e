-- Whatever a guest says, as its greeting or as a command's answer, gives a sound ending or an error object.
local Connection = require "moonpit.channel.guest.connection"
local errors = require "moonpit.errors"
local fake = require "tests.support.fake_guest"

local function outcome(bytes, step)
  local ending, output = errors.attempt(fake.run, bytes, step)
  if not ending then return output.code end
  assert(ending.exit_code >= 0 and ending.exit_code <= 255, "an exit code out of range")
  assert(ending.duration >= 0 and ending.sizes[1] + ending.sizes[2] >= 0, "a negative count")
  return ending.exit_code .. " " .. output
end

return {
  seeds = {
    fake.hello() .. fake.frame("DATA", 1, "early"),
    fake.frame("DATA", 1, "out") .. fake.frame("STDERR", 1, "err") .. fake.ending { code = 3, size = 3 },
    fake.frame("CREDIT", 1, "\0\0\2\0") .. fake.ending { signal = 9, flags = 7 },
    fake.frame("ITEM", 1, "item") .. fake.frame("RESULT", 1, "\11\0\0\0"),
  },
  run = function(bytes)
    local connection, problem = Connection.open(fake.link(bytes, true), error)
    assert(connection or not problem:find("[\0-\31\127]"), "a control character in a message")
    local whole, trickled = outcome(bytes), outcome(bytes, 1)
    assert(whole == trickled or #bytes > 1 << 16, "the answer depends on how it was cut")
  end,
}
