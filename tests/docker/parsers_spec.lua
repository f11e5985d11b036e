-- The properties that the fuzz targets state, on seeded mutations of their seeds.
local mutations = require "tests.support.mutations"

describe("a parser keeps its properties:", function()
  for _, name in ipairs { "engine_address", "engine_stream", "image_reference", "json", "pod", "pod_stream", "size" } do
    it(name, function()
      mutations.try(name, 5000)
    end)
  end
end)
