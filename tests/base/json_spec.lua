local json = require "moonpit.base.json"

local function random_text()
  local characters = {}
  for index = 1, math.random(0, 6) do
    local top = ({ 0x7F, 0xD7FF, 0x10FFFF })[math.random(3)]
    characters[index] = utf8.char(math.random(top > 0xFFFF and 0xE000 or 0, top))
  end
  return table.concat(characters)
end

local function random_value(depth)
  local kind = math.random(depth > 0 and 6 or 4)
  if kind == 1 then return random_text() end
  if kind == 2 then return math.random(-(1 << 53), 1 << 53) end
  if kind == 3 then return (math.random() - 0.5) * 10.0 ^ math.random(-30, 30) end
  if kind == 4 then return math.random(2) == 1 end
  local content = {}
  for index = 1, math.random(0, 4) do
    content[kind == 5 and index or random_text()] = random_value(depth - 1)
  end
  return content
end

describe("JSON", function()
  it("is written as Python writes it", function()
    local value = { b = json.list {}, a = { 1, 2.0, 0.1, 1e22, json.null }, B = {}, ["é"] = "/\0\127\t🌙" }
    local expected = [[{"B":{},"a":[1,2.0,0.1,1e+22,null],"b":[],"\u00e9":"/\u0000\u007f\t\ud83c\udf19"}]]
    assert.equal(expected, json.encode(value))
    assert.equal([["a\ufffd\u0000b"]], json.encode("a\255\0b"))
  end)

  it("cannot hold everything", function()
    for _, value in ipairs { 0 / 0, math.huge, print, { [2] = "hole" }, { [true] = 1 } } do
      assert.matches("JSON cannot hold", select(2, pcall(json.encode, value)))
    end
  end)

  it("is read with integers, and without members that are null", function()
    local value = json.decode('{"a":2147483648,"b":null,"c":[null,1.5]}')
    assert.same({ a = 2147483648, c = { json.null, 1.5 } }, value)
    assert.equal("integer", math.type(value.a))
  end)

  it("is refused with a reason when it is broken", function()
    for _, source in ipairs { "", "{", "{}x", "{}\0x", "NaN", "0x10", "1e999", ("["):rep(200) .. ("]"):rep(200) } do
      local value, problem = json.decode(source)
      assert.same({ "nil", "string" }, { type(value), type(problem) }, source)
    end
  end)

  it("reads back whatever it wrote", function()
    math.randomseed(2)
    for _ = 1, 1000 do
      local value = random_value(3)
      assert.same(value, json.decode(json.encode(value)))
    end
  end)
end)
