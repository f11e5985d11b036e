local Mock = require "tests.support.mock_engine"
local json = require "moonpit.base.json"
local moonpit = require "moonpit"
local support = require "tests.support"

--- The security options that such an engine is sent, or else the error.
local function ask_for_builtin(version, own_profile)
  local mock <close> = Mock.start({
    { "GET /images/app/json", { json = { Id = "sha256:1" } } },
    { "GET /info", { json = { SecurityOptions = { "name=seccomp,profile=" .. own_profile } } } },
  }, { version = version })
  local client <close> = mock:connect()
  local _, err = moonpit.managed(client, { image = "app", seccomp = "builtin" })
  local request = mock:requests("POST /containers/create")[1]
  return request and json.decode(request.body).HostConfig.SecurityOpt, err
end

describe('seccomp = "builtin"', function()
  support.it("is named to a new engine, left to an old one that uses it, and otherwise refused", function()
    assert.same({ "no-new-privileges", "seccomp=builtin" }, (ask_for_builtin("1.44", "unconfined")))
    assert.same({ "no-new-privileges" }, (ask_for_builtin("1.41", "default")))
    support.fails("UnsupportedError", ask_for_builtin("1.41", "unconfined"))
  end)
end)
