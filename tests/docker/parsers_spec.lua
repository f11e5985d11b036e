-- The properties that the fuzz targets state, on seeded mutations of their seeds.

local function mutate(bytes, donor)
  local at, from = math.random(0, #bytes), math.random(#donor)
  local inserted = math.random(3) == 1 and string.char(math.random(0, 255))
    or donor:sub(from, from + math.random(-1, 4))
  return bytes:sub(1, at) .. inserted .. bytes:sub(at + math.random(3))
end

describe("a parser keeps its properties:", function()
  for _, name in ipairs { "engine_address", "engine_stream", "image_reference", "json", "pod", "pod_stream", "size" } do
    it(name, function()
      local target = require("tests.fuzz." .. name)
      math.randomseed(3)
      for _ = 1, 5000 do
        local bytes = target.seeds[math.random(#target.seeds)]
        for _ = 1, math.random(0, 4) do
          bytes = mutate(bytes, target.seeds[math.random(#target.seeds)])
        end
        local ok, problem = pcall(target.run, bytes)
        if not ok then error(("%s, for %q"):format(problem, bytes)) end
      end
    end)
  end
end)
