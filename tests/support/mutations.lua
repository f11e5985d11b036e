-- A fuzz target's properties, tried on its seeds with a few changes. Every run tries the same inputs.
local files = require "tests.support.files"

local mutations = {}

--- Puts a byte, which is often a small number, or a piece of a seed in the place of up to three bytes.
local function change(bytes, seeds, random)
  local at, kind = random.integer(0, #bytes), random.integer(1, 4)
  if kind <= 2 then -- the length stays, so that binary framing survives
    local byte = random.integer(0, 255) >> (kind == 1 and 0 or random.integer(0, 7))
    return bytes:sub(1, at) .. string.char(byte) .. bytes:sub(at + 2)
  end
  local donor = random.pick(seeds)
  local from = random.integer(0, #donor) + 1
  return bytes:sub(1, at) .. donor:sub(from, from + random.integer(-1, 6)) .. bytes:sub(at + random.integer(1, 4))
end

--- Runs tests/fuzz/NAME.lua on each seed, and then on `rounds` changed ones. `reshape(bytes, random)` may first make
--- changes that know the format.
function mutations.try(name, rounds, reshape)
  local target, random = require("tests.fuzz." .. name), files.random(1)
  local function run(bytes)
    local ok, problem = pcall(target.run, bytes)
    if not ok then error(("%s, for %q"):format(problem, bytes), 0) end
  end
  for _, seed in ipairs(target.seeds) do
    run(seed)
  end
  for round = 1, rounds do
    local bytes = target.seeds[round % #target.seeds + 1]
    if reshape then bytes = reshape(bytes, random) end
    for _ = 1, random.integer(reshape and 0 or 1, reshape and 2 or 3) do
      bytes = change(bytes, target.seeds, random)
    end
    run(bytes)
  end
end

return mutations
