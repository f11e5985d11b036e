describe("the parser of", function()
  for _, name in ipairs { "snapshot", "state" } do
    it(name .. " withstands random changes", function()
      local target = dofile("tests/fuzz/" .. name .. ".lua")
      local pieces = { "", "{}", "[]", "[1]", "null", "false", "0", '""', '"%00"', '"\\u0000"', '"\xE9"', '{"a":1}' }
      math.randomseed(4)
      for _ = 1, 1500 do
        local seed = target.seeds[math.random(#target.seeds)]
        local function change(value)
          return math.random(12) == 1 and ":" .. pieces[math.random(#pieces)] or value
        end
        target.run((seed:gsub(':%b""', change):gsub(":%b[]", change):gsub(":%b{}", change)))
        target.run(seed:sub(1, math.random(#seed)) .. seed:sub(math.random(#seed)))
      end
    end)
  end
end)
