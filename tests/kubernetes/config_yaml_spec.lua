local json = require "moonpit.base.json"
local moonpit = require "moonpit"
local mutations = require "tests.support.mutations"
local support = require "tests.support"
local yaml = require "moonpit.kubernetes.config.yaml"

local function problem(source)
  local value, words = yaml.decode(source)
  assert.is_nil(value)
  return words
end

describe("YAML", function()
  it("gives a scalar a type only if its spelling survives", function()
    local source = "[1, -2.5, true, 'true', !!str 1, no, 007, 1e3, 1.10, 123456789012345678901, ~]"
    local expected = '[1,-2.5,true,"true","1","no","007","1e3","1.10","123456789012345678901",null]'
    assert.equal(expected, json.encode((yaml.decode(source))))
  end)

  it("follows aliases and merges", function()
    local source = "a: &a {x: 1, y: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {y: 3, <<: [*a, *b], z: null}"
    assert.same({ x = 1, y = 3, w = 2 }, yaml.decode(source).c)
  end)

  it("is refused if it is circular, deep or a bomb", function()
    assert.matches("has no anchor", problem("&a [*a]"))
    assert.is_table((yaml.decode(("["):rep(50) .. ("]"):rep(50))))
    assert.matches("over 50 deep", problem(("["):rep(1 << 20)))
    assert.matches("over 50 deep", problem(("- "):rep(1 << 20)))
    local bomb, tower = "- &0 x\n", "- &0 x\n"
    for level = 1, 60 do
      bomb = bomb .. ("- &%d [*%d, *%d]\n"):format(level, level - 1, level - 1)
      tower = tower .. ("- &%d [*%d]\n"):format(level, level - 1)
    end
    assert.matches("past 16 MiB", problem(bomb))
    assert.matches("over 50 deep", problem(tower))
    assert.matches("past 16 MiB", problem("- &a " .. ("x"):rep(1 << 20) .. ("\n- *a"):rep(16)))
    assert.matches("%TAG", problem("%TAG !a! tag:a\n---\na: 1"), 1, true)
  end)

  support.it("gives way to other tasks", function()
    local reading = moonpit.task(yaml.decode, ("- a\n"):rep(1000))
    moonpit.step(0, 0)
    assert.equal("running", reading.status)
    assert.equal(1000, #reading:wait())
  end)
end)

describe("seeded changes break no property of", function()
  local pieces =
    { "", "", "\n", "\r", "\0", " ", ": ", "- ", "[]", "{}", "~", "1", "*a", "&a ", "'", '"\\n"', "%", "\xE9" }
  for _, name in ipairs { "yaml", "kubeconfig" } do
    it(name, function()
      mutations.try(name, 1500, function(seed, random)
        local function change(value)
          return random.integer(1, 20) == 1 and ": " .. random.pick(pieces) or value
        end
        local bytes = seed:gsub(": [%w'][^ ,}\n]*", change):gsub(": %b[]", change)
        local at = random.integer(0, 2 * #bytes) -- half of the time the piece goes last
        return bytes:sub(1, at) .. random.pick(pieces) .. bytes:sub(at + random.integer(1, 3))
      end)
    end)
  end
end)
