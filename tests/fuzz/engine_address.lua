local endpoint = require "moonpit.docker.endpoint"
local errors = require "moonpit.errors"

-- Addresses are only parsed. Nothing connects to them.
return {
  seeds = {
    "unix:///a/b.sock",
    "tcp://engine.test:2375/prefix",
    "engine.test:1",
    "tcp://[::1]",
    "ssh://me@engine.test",
  },
  run = function(bytes)
    local place, err = errors.attempt(endpoint.parse, bytes, "it")
    if not place then return assert(err.code == "bad_address" and not err.message:find("%c"), "a bad complaint") end
    if place.socket then return end
    if place.command then
      local words = table.concat(place.command, " ")
      return assert(not words:find("[^%w _.@+:/=-]") and not words:find(" %-[l-] %-"), "it would change the command")
    end
    assert(not place.url:find("[^!-~]") and not place.url:find("[@?#]"), "it would change a request")
    assert(endpoint.parse(place.url:gsub("^http", "tcp"), "it").url == place.url, "it does not read back")
  end,
}
