-- The engine here is a mock that can create nothing, and the socket in question is its own.
local Mock = require "tests.support.mock_engine"
local lfs = require "lfs"
local moonpit = require "moonpit"
local support = require "tests.support"

local function mounting(source)
  return { image = "app", volumes = { [source] = { bind = "/mounted", mode = "ro" } } }
end

describe("the default admit hook", function()
  support.behaves("refuses the engine's socket and folders above it, however they are named", function()
    local links <close> = support.scratch()
    local disguised = { Driver = "local", Options = { type = "none", o = "bind", device = links.path .. "/folder" } }
    local mock <close> = Mock.start { { "GET /volumes/disguised", { json = disguised } } }
    local client <close> = mock:connect()
    assert(lfs.link(mock.folder, links.path .. "/folder", true))
    assert(lfs.link(mock.socket, links.path .. "/socket", true))
    for _, source in ipairs {
      mock.socket,
      mock.folder,
      mock.folder .. "//./",
      mock.folder .. "/missing/..",
      links.path .. "/folder",
      links.path .. "/socket",
      links.path .. "/folder/engine.sock",
      "disguised",
    } do
      local err = support.fails("PolicyError", moonpit.managed(client, mounting(source)))
      assert.matches(source, err.message, 1, true)
      assert.matches("allow_engine_socket", err.message)
    end
    assert.same({}, mock:requests("POST .*"))

    for _, source in ipairs { mock.folder .. "/beside", mock.folder:sub(1, -2), links.path, "plain-volume" } do
      support.must(moonpit.provisioner(client):fingerprint(mounting(source)))
    end
  end)

  support.it("gives way to a policy that allows it", function()
    local function admit(proceed, request)
      request.allow_engine_socket = true
      return proceed(request)
    end
    local mock <close> = Mock.start()
    local client <close> = mock:connect { policy = { admit = admit } }
    assert.equal(64, #support.must(moonpit.provisioner(client):fingerprint(mounting(mock.socket))))
  end)

  support.it("admits no volume that it could not look at", function()
    local mock <close> = Mock.start { { "GET /volumes/data", { status = 403 } } }
    local client <close> = mock:connect()
    support.fails("EngineError", moonpit.provisioner(client):fingerprint(mounting("data")))
  end)
end)
