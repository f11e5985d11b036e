local Lines = require "moonpit.rpc.lines"
local json = require "moonpit.base.json"
local message = require "moonpit.rpc.message"

local LIMIT = 120

local function cut(bytes, step)
  local lines, found = Lines.new(LIMIT), {}
  local function keep(line, tail)
    table.insert(found, tail and message.oversized(line, tail, LIMIT).kind or line)
  end
  for at = 1, #bytes, step do
    lines:feed(bytes:sub(at, at + step - 1), keep)
  end
  keep(lines:finish())
  return found
end

local function cut_with_attachments(bytes, step)
  local lines, found = Lines.new(LIMIT, true), {}
  local function keep(line, tail, attachments)
    assert(tail or #line + #table.concat(attachments) <= LIMIT, "more than the limit was kept")
    table.insert(found, tail and "too long" or line .. "\n" .. table.concat(attachments, "\n"))
  end
  for at = 1, #bytes, step do
    lines:feed(bytes:sub(at, at + step - 1), keep)
  end
  keep(lines:finish())
  return table.concat(found, "\0")
end

local function inspect(parsed)
  assert(parsed.id == message.as_id(parsed.id), "an id that cannot be sent back")
  if parsed.kind == "invalid" then
    assert(json.decode(json.encode(parsed.fault)).code == parsed.fault.code, "a fault that cannot be sent")
  elseif parsed.kind == "batch" then
    for _, member in ipairs(parsed.members) do
      assert(member.kind ~= "batch", "a batch in a batch")
      inspect(member)
    end
  elseif parsed.kind ~= "reply" then
    assert(type(parsed.method) == "string" and type(parsed.params) == "table", "a call that cannot be made")
    assert((parsed.id ~= nil) == (parsed.kind == "request"), "the wrong kind")
  end
end

return {
  seeds = {
    '{"jsonrpc":"2.0","id":1,"method":"a","params":{"b":[null]}}\r\n{"jsonrpc":"2.0","method":"c"}\n',
    '[{"jsonrpc":"2.0","id":"x","result":null},{"id":2,"error":{"code":1,"message":"m"}},3]',
    '{"method":"a","params":' .. ("["):rep(130) .. ',"jsonrpc":"2.0","id":7}',
    '#3\na\nb#0\n{"jsonrpc":"2.0","method":"a"}\n#130\n' .. ("x"):rep(130) .. "{}\n#9\n#",
  },
  run = function(bytes)
    assert(cut_with_attachments(bytes, 3) == cut_with_attachments(bytes, #bytes + 1), "the cuts mattered")
    local whole, pieces, index = cut(bytes, #bytes + 1), cut(bytes, 7), 0
    for line in (bytes .. "\n"):gmatch("([^\n]*)\n") do
      index = index + 1
      local expected = #line > LIMIT and "invalid" or line
      assert(whole[index] == expected and pieces[index] == expected, "a line changed")
      local parsed = message.parse(line)
      if parsed then inspect(parsed) end
    end
    assert(#whole == index and #pieces == index, "a line was made up")
  end,
}
