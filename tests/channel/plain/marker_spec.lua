local Marker = require "moonpit.channel.plain.marker"
local files = require "tests.support.files"

describe("a marker", function()
  it("is taken out of a stream however that is cut, and nothing else is", function()
    for seed = 1, 500 do
      local random, marker = files.random(seed), Marker.new()
      local function noise()
        return random.text({ "\1", "g", "\n", marker.word:sub(1, 9), marker.word:sub(1, -2) }, 0, 6)
      end
      local before, after, is_printed = noise(), noise(), seed % 4 ~= 0
      local stream, passed = before .. (is_printed and marker.word or "") .. after, ""
      while stream ~= "" do
        local size = random.integer(1, 40)
        passed, stream = passed .. marker:strip(stream:sub(1, size)), stream:sub(size + 1)
      end
      assert.same({ before .. after, is_printed }, { passed .. marker.held, marker.seen == true }, "seed " .. seed)
    end
  end)
end)
