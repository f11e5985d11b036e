local Link = require "moonpit.kubernetes.link"
local core = require "moonpit.core"
local demultiplex = require "tests.support.demultiplex"
local guarantees = require "moonpit.kubernetes.guarantees"
local quantity = require "moonpit.kubernetes.quantity"
local stream = require "tests.fuzz.pod_stream"

describe("a WebSocket", function()
  it("sends each length in the shortest form, under a fresh mask", function()
    for size, header in pairs {
      [0] = "\x80",
      [125] = "\xFD",
      [126] = "\xFE\0\126",
      [65535] = "\xFE\255\255",
      [65536] = "\xFF\0\0\0\0\0\1\0\0",
    } do
      local payload = ("0123456789"):rep(7000):sub(1, size)
      local frame = core.websocket_frame(2, { payload:sub(1, 3), "", payload:sub(4) })
      local start, key, at = ("c%dc4"):format(#header + 1):unpack(frame)
      local unmasked = frame:sub(at):gsub("()(.)", function(index, byte)
        return string.char(byte:byte() ~ key:byte((index - 1) % 4 + 1))
      end)
      assert.same({ "\x82" .. header, payload }, { start, unmasked })
    end
    assert.not_equal(core.websocket_frame(2, {}) .. core.websocket_frame(2, {}), core.websocket_frame(2, {}):rep(2))
  end)

  it("sorts messages by stream, joins fragments, answers pings, and passes a failure on", function()
    assert.equal('"out" "err" clean 0', demultiplex(Link, stream.seeds[1], 3))
    assert.equal('"abcd" "e" clean 1', demultiplex(Link, stream.seeds[2], 3))
    assert.equal('"" "x" clean 0', demultiplex(Link, stream.seeds[3], 3))
  end)

  it("ends at a frame that no server may send", function()
    local frames = { "\x81\0", "\xC2\0", "\x82\x80", "\x80\0", "\2\0\x82\0", "\9\0", "\x89\126\0\126" }
    for _, frame in ipairs { "\x82\127\255\0\0\0\0\0\0\0", table.unpack(frames) } do
      assert.matches("garbled", demultiplex(Link, frame .. "\x82\2\1a", 1))
    end
  end)
end)

it("quantities are compared by value", function()
  for left, right in pairs { ["2000m"] = "2", ["2147483648"] = "2Gi", ["1e3"] = "1k", ["0.5"] = "500m" } do
    assert.is_true(quantity.equal(left, right), left)
  end
  assert.same(
    { false, false, false },
    { quantity.equal("1G", "1Gi"), quantity.equal("1", "999m"), quantity.equal("1") }
  )
end)

it("a selector holds by its labels and all of its terms", function()
  local function selects(operator, key, ...)
    return guarantees.selects(
      { matchExpressions = { { key = key, operator = operator, values = { ... } } } },
      { a = "1" }
    )
  end
  assert.same({ true, false, false }, { selects("In", "a", "1"), selects("In", "a", "2"), selects("In", "b", "1") })
  assert.same({ false, true, true }, { selects("NotIn", "a", "1"), selects("NotIn", "a", "2"), selects("NotIn", "b") })
  assert.same({ true, false, true }, { selects("Exists", "a"), selects("DoesNotExist", "a"), selects("Newer", "b") })
  assert.same({ true, false }, { guarantees.selects({}, {}), guarantees.selects({ matchLabels = { a = "1" } }, {}) })
end)
