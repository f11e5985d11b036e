local Mock = require "tests.support.mock_engine"
local moonpit = require "moonpit"
local support = require "tests.support"

local LOOKUP, FOUND = "GET /containers/mock/json", { json = Mock.container() }

describe("the retry hook", function()
  for status, attempts in pairs { [500] = 2, [502] = 2, [503] = 2, [504] = 2, [400] = 1, [429] = 1, [501] = 1 } do
    support.it(("makes %d attempts after a %d"):format(attempts, status), function()
      local mock <close> = Mock.start { { LOOKUP, { status = status }, FOUND } }
      local client <close> = mock:connect()
      assert.equal(attempts == 2, moonpit.provisioner(client):find("mock") ~= nil)
      assert.equal(attempts, #mock:requests(LOOKUP))
    end)
  end

  support.behaves("gives up after three, with the engine's reason made printable", function()
    local mock <close> = Mock.start { { LOOKUP, { status = 503, json = { message = "busy\27[2J" } } } }
    local client <close> = mock:connect()
    local err = support.fails("EngineError", moonpit.provisioner(client):find("mock"))
    assert.same({ 503, "busy\\x1B[2J", true, 3 }, { err.status, err.reason, err.retryable, #mock:requests(LOOKUP) })
  end)

  support.it("never repeats a creation or an exec, and does repeat a removal", function()
    local mock <close> = Mock.start {
      { LOOKUP, FOUND },
      { "GET /images/app/json", { json = { Id = "sha256:1" } } },
      { "POST .*", { status = 503 } },
      { "DELETE .*", { status = 502 }, { status = 204 } },
    }
    local client <close> = mock:connect()
    local provisioner = moonpit.provisioner(client)
    support.fails("EngineError", provisioner:provision { image = "app" })
    support.fails(
      "EngineError",
      moonpit.errors.attempt(client.backend.exec, client.backend, Mock.ID, { argv = { "x" } })
    )
    assert.equal(2, #mock:requests("POST .*"))
    assert.is_true(provisioner:delete(provisioner:find("mock")))
    assert.equal(2, #mock:requests("DELETE .*"))
  end)

  support.behaves("can be replaced, and hears of broken connections too", function()
    local seen = {}
    local function retry(_, request)
      table.insert(seen, ("%s %d %s"):format(request.operation, request.attempt, request.error.code))
      return 0
    end
    local mock <close> = Mock.start { { LOOKUP, { raw = "" }, { status = 429 }, FOUND } }
    local client <close> = mock:connect { policy = { retry = retry } }
    support.must(moonpit.provisioner(client):find("mock"))
    assert.same({ LOOKUP .. " 1 unreachable", LOOKUP .. " 2 engine_error" }, seen)
  end)
end)
