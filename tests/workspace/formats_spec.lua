local mutations = require "tests.support.mutations"

describe("the parser of", function()
  for _, name in ipairs { "snapshot", "state" } do
    it(name .. " withstands random changes", function()
      local pieces = { "", "{}", "[]", "[1]", "null", "false", "0", '""', '"%00"', '"\\u0000"', '"\xE9"', '{"a":1}' }
      mutations.try(name, 3000, function(seed, random)
        local function change(value)
          return random.integer(1, 12) == 1 and ":" .. random.pick(pieces) or value
        end
        return (seed:gsub(':%b""', change):gsub(":%b[]", change):gsub(":%b{}", change))
      end)
    end)
  end
end)
