local Peer = require "tests.support.rpc"
local json = require "moonpit.base.json"
local lfs = require "lfs"
local program = require "tests.support.program"
local support = require "tests.support"

local SERVER = lfs.currentdir() .. "/tests/support/rpc_server.lua"

local function with_server(name, body)
  support.it(name, function()
    local peer <close> = Peer.start("run", SERVER)
    body(peer)
  end)
end

describe("a JSON-RPC server", function()
  with_server("answers with results and errors", function(peer)
    local long = ("é\n\0🌙"):rep(30000)
    assert.equal(long, peer:call("echo", { value = long }))
    assert.is_false((peer:call("echo", { value = false })))
    assert.same({ code = 7, message = "no", data = { why = "because" } }, select(2, peer:call("refuse")))
    assert.same({ code = -32603, message = "broken" }, select(2, peer:call("crash")))
    assert.equal(-32603, select(2, peer:call("unsendable")).code)
    assert.matches('did you mean "echo"', select(2, peer:call("ecoh")).message)
  end)

  with_server("goes on after bad input, and names the request where it can", function(peer)
    local deep, long = ("["):rep(5000) .. ("]"):rep(5000), '"' .. ("x"):rep(3 << 20) .. '"'
    for line, expected in pairs {
      ["{"] = { code = -32700 },
      ["\xFF\0"] = { code = -32700 },
      ["[]"] = { code = -32600 },
      ['{"jsonrpc":"2.0","id":null,"method":"echo"}'] = { code = -32600 },
      ['{"jsonrpc":"1.0","id":"a","method":"echo"}'] = { code = -32600, id = "a" },
      ['{"jsonrpc":"2.0","id":-2,"method":"echo","params":' .. deep .. "}"] = { code = -32700, id = -2 },
      ['{"method":"echo","params":[' .. long .. '],"jsonrpc":"2.0","id":-3}'] = { code = -32600, id = -3 },
    } do
      peer:write(line .. "\n")
      local reply = peer:receive("jsonrpc", "2.0")
      assert.same(expected, { code = reply.error.code, id = reply.id })
    end
    peer:write('\u{FEFF}{"jsonrpc":"2.0","id":"b","method":"echo","params":{"value":1}}\r\n\r\n')
    assert.equal(1, peer:receive("id", "b").result)
    assert.same({ 0, {} }, { peer:leave(), peer.inbox })
  end)

  with_server("answers a batch in one line", function(peer)
    peer:write('[{"jsonrpc":"2.0","id":1,"method":"echo","params":{"value":5}},{"jsonrpc":"2.0","method":"x"},4]\n')
    local replies = peer:receive("jsonrpc", nil)
    assert.same({ 2, -32600, 5 }, { #replies, replies[1].error.code, replies[2].result })
  end)

  with_server("runs requests side by side, and cancels one", function(peer)
    local first, second = peer:request("hang"), peer:request("hang")
    peer:send { id = second, method = "echo" }
    assert.matches("still running", peer:receive("id", second).error.message)
    peer:receive("method", "hanging")
    assert.is_true(peer:call("cancel", { id = first }))
    assert.equal(-32800, peer:receive("id", first).error.code)
    assert.equal(first, peer:receive("method", "closed").params.id)
    assert.is_false((peer:call("cancel", { id = first })))
    for _ = 1, 7 do
      peer:request("hang")
    end
    assert.matches("8 requests are running", select(2, peer:call("echo")).message)
  end)

  with_server("asks its peer", function(peer)
    for expected, answer in pairs { yes = { result = "yes" }, no = { error = { code = 1, message = "no" } } } do
      local id = peer:request("ask")
      answer.id = peer:receive("method", "question").id
      peer:send(answer)
      assert.equal(expected, peer:receive("id", id).result)
    end
  end)

  with_server("keeps its streams to itself", function(peer)
    assert.is_true(peer:call("chatter"))
    assert.equal("from print from io.write from a child", peer.child:complaint())
  end)

  with_server("works while its peer does not read", function(peer)
    local folder <close> = support.scratch()
    local id = peer:request("flood")
    peer:request("touch", { path = folder.path .. "/done" })
    support.eventually(function()
      return lfs.attributes(folder.path .. "/done")
    end, 60)
    assert.equal(4 << 20, #peer:receive("id", id).result)
  end)

  for ending, status in pairs { ["the end of its input"] = 0, TERM = 143, INT = 130 } do
    with_server("closes the scopes of what runs at " .. ending, function(peer)
      local id, process = peer:request("hang"), peer:call("process")
      if status > 0 then support.shell(("kill -%s %d"):format(ending, process)) end
      assert.equal(status, status > 0 and peer:wait() or peer:leave())
      assert.equal(id, peer:receive("method", "closed").params.id)
    end)
  end

  support.it("reads from a file or a pipe, and outlives its reader", function()
    local folder <close> = support.scratch()
    support.write_file(folder.path .. "/in", '{"jsonrpc":"2.0","id":1,"method":"echo","params":{"value":2}}')
    for _, line in ipairs { "moonpit run %s <in", "cat in | moonpit run %s | cat" } do
      assert.equal(2, json.decode((program.run(folder.path, line:format(support.quote(SERVER))))).result)
    end
    local flood = [[echo '{"jsonrpc":"2.0","id":1,"method":"flood"}' | { moonpit run %s; echo $? >&2; } | true]]
    assert.equal("0\n", (select(2, program.run(folder.path, flood:format(support.quote(SERVER))))))
  end)
end)
