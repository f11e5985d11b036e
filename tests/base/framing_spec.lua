local target = require "tests.fuzz.framing"

describe("framing", function()
  it("gives the same frames however the stream is cut", function()
    math.randomseed(1)
    for _ = 1, 2000 do
      local bytes = {}
      for index = 1, math.random(0, 200) do
        bytes[index] = math.random(0, 12)
      end
      target.run(string.char(table.unpack(bytes)))
    end
  end)
end)
