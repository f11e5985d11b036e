local Mock = require "tests.support.mock_engine"
local moonpit = require "moonpit"
local support = require "tests.support"

local STREAM = Mock.UPGRADED .. Mock.frame(1, "out\r\n\r\n") .. Mock.frame(2, "") .. Mock.frame(2, "err\0")
local EXITED = { json = { Running = false, ExitCode = 0 } }

--- The result of a command on the plain channel, whose first exec is the probe for `timeout`.
local function execute(created, start, ...)
  local mock <close> = Mock.start {
    { "GET /containers/.*/json", { json = Mock.container() } },
    { "POST /containers/.*/exec", { json = { Id = "01" } }, { json = created or { Id = "02" } } },
    { "POST /exec/01/start", { raw = Mock.UPGRADED } },
    { "GET /exec/01/json", EXITED },
    { "POST /exec/02/start", start },
    { "GET /exec/02/json", ... },
  }
  local client <close> = mock:connect()
  local box <close> = support.must(moonpit.sandbox(moonpit.provisioner(client):find("mock"), { channel = "plain" }))
  return box:execute("anything", { split = true })
end

describe("an exec", function()
  support.behaves("waits for an exit code that is null at first", function()
    local unknown, running = { body = '{"Running":false,"ExitCode":null}' }, { json = { Running = true, ExitCode = 0 } }
    assert.equal(9, execute(nil, { raw = STREAM }, running, unknown, unknown, { json = { ExitCode = 9 } }).exit_code)
  end)

  support.behaves("gives the same output from one write as from one byte a write", function()
    for _, start in ipairs { { raw = STREAM }, { raw = STREAM, piece = 1 }, { raw = STREAM:gsub("101", "200") } } do
      local result = execute(nil, start, EXITED)
      assert.same({ "out\r\n\r\n", "err\0", 0 }, { result.stdout, result.stderr, result.exit_code })
    end
  end)

  support.behaves("fails on a stream that is garbled or cut inside a frame", function()
    for _, raw in ipairs { STREAM .. "not a frame", STREAM:sub(1, -2), STREAM .. "\1\0" } do
      support.fails("ProtocolError", nil, execute(nil, { raw = raw }, EXITED).error)
    end
  end)

  support.it("fails on an answer that is no engine's", function()
    support.fails("bad_answer", nil, execute({}, { raw = STREAM }, EXITED).error)
    support.fails("bad_answer", nil, execute(nil, { raw = "SSH-2.0\r\n" }, EXITED).error)
    support.fails("unreachable", nil, execute(nil, { raw = "" }, EXITED).error)
  end)

  support.it("reports a refusal whole, from a connection that stays open", function()
    local raw = "HTTP/1.1 409 No\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nis p\r\n5\r\naused\r\n0\r\n\r\n"
    local err = execute(nil, { raw = raw, piece = 1, hang = true }, EXITED).error
    assert.same({ 409, "is paused" }, { err.status, err.reason })
  end)
end)
