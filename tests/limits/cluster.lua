-- Limits on a cluster's configuration and on its answers.
local Api = require "moonpit.kubernetes.api"
local Entry = require "moonpit.kubernetes.config.entry"
local Scene = require "tests.limits.scene"
local failures = require "moonpit.kubernetes.failures"

local MIB = Scene.MIB

--- A server whose list never ends, nor the first line of a watch.
local function endless_api()
  local api, piece = setmetatable({ cluster = { namespace = "default" } }, Api), ("x"):rep(3 * MIB)
  function api.call(_, _, _, call)
    while call.sink do
      call.sink(piece)
    end
    return { status = 200, headers = {}, body = '{"kind":"PodList","metadata":{"continue":"a"}}' }
  end
  return api
end

return {
  {
    "A file of certificates, a key or a token",
    "over 1048576 bytes",
    1,
    function(scene)
      local entry = Entry.new({ tokenFile = scene:file(MIB + 1) }, "the user", "/")
      return function()
        return entry:follow("tokenFile", function() end)()
      end
    end,
  },
  {
    "Pages of a list, of 500 each",
    "over 2000 pages",
    8,
    function()
      return Api.list, endless_api(), "pods", {}
    end,
  },
  {
    "The cluster's words in an error",
    "kept 2000.",
    2,
    function()
      return function(words)
        return ("kept %d."):format(#failures.words(words))
      end, ("x"):rep(MIB)
    end,
  },
  {
    "An event of a watch",
    "over 8 MiB",
    24,
    function()
      return Api.await_change, endless_api(), "pods", { metadata = { name = "a" } }, 1
    end,
  },
}
