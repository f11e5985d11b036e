local endpoint = require "moonpit.docker.endpoint"
local errors = require "moonpit.errors"
local support = require "tests.support"

describe("an engine's address", function()
  it("is read as the docker CLI reads it", function()
    for address, url in pairs {
      ["tcp://engine.test:1234"] = "http://engine.test:1234",
      ["engine.test:2375"] = "http://engine.test:2375",
      [" tcp://engine.test/ \n"] = "http://engine.test:2375",
      ["tcp://engine.test:"] = "http://engine.test:2375",
      [":1234"] = "http://localhost:1234",
      ["tcp://[::1]:1234/docker/"] = "http://[::1]:1234/docker",
    } do
      assert.equal(url, endpoint.parse(address, "it").url)
    end
    assert.equal("https://engine.test:2375", endpoint.parse("tcp://engine.test", "it", {}).url)
    assert.equal("/a b/é.sock", endpoint.parse("unix:///a b/é.sock", "it").socket)
  end)

  it("is refused when it is none, without showing a password", function()
    for _, address in ipairs {
      " ",
      "/engine.sock",
      "http://engine.test",
      "tcp://engine.test:port",
      "tcp://engine.test:65536",
      "tcp://engine.test:0",
      "tcp://[::1]80",
      "tcp://engine.test/a?b",
      "tcp://me:hunter2@engine.test",
      "me:hunter2@engine.test",
    } do
      local err = support.fails("bad_address", errors.attempt(endpoint.parse, address, "DOCKER_HOST"))
      assert.matches("^DOCKER_HOST is", err.message)
      assert.not_matches("hunter2", err.message)
    end
  end)
end)
