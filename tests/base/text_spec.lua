local files = require "tests.support.files"
local text = require "moonpit.base.text"

describe("text.is_utf8", function()
  it("agrees with utf8.len, wherever the first other byte falls in a word", function()
    local random, seen = files.random(1), {}
    for _ = 1, 2000 do
      local bytes = ("a"):rep(random.integer(0, 20)) .. random.text({ "abcde", "\0", "é", "\xC3", "\x80" }, 0, 3)
      local expected = utf8.len(bytes) ~= nil
      assert.equal(expected, text.is_utf8(bytes), text.quote(bytes))
      seen[expected] = true
    end
    assert.same({ [true] = true, [false] = true }, seen)
  end)
end)
