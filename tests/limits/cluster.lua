-- Limits on a cluster's configuration and on its answers.
local Api = require "moonpit.kubernetes.api"
local Entry = require "moonpit.kubernetes.config.entry"
local Link = require "moonpit.kubernetes.link"
local Scene = require "tests.limits.scene"
local delivery = require "moonpit.kubernetes.delivery"
local demultiplex = require "tests.support.demultiplex"
local failures = require "moonpit.kubernetes.failures"
local fake = require "tests.support.fake_guest"
local json = require "moonpit.base.json"
local kubeconfig = require "tests.support.kubeconfig"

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

--- Whether a failure's words reach stderr from a status of `size` bytes.
local function is_heard(size)
  local start = '{"status":"Failure","message":"words","reason":"'
  local frame = (">BBs8"):pack(0x82, 127, "\3" .. start .. ("x"):rep(size - #start - 2) .. '"}')
  return demultiplex(Link, frame, 16384):find("words") ~= nil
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
  {
    "The status at the end of an exec",
    "65536: true, 65537: false, 4194304: false",
    32,
    function()
      return function()
        return ("65536: %s, 65537: %s, 4194304: %s"):format(is_heard(65536), is_heard(65537), is_heard(4 * MIB))
      end
    end,
  },
  {
    "An image's `/etc/passwd` or `/etc/group`",
    "1048576 bytes, from x to last",
    8,
    function()
      local link, api = fake.link("first" .. ("x"):rep(MIB - 4) .. "last", true), {}
      function api.stream()
        return link
      end
      local pod = { metadata = { name = "a" }, spec = { containers = { { name = "a" } } } }
      return function()
        local content = delivery.read(api, { details = pod }, "/etc/passwd")
        return ("%d bytes, from %s to %s"):format(#content, content:sub(1, 1), content:sub(-4))
      end
    end,
  },
  {
    "Its `installHint`, in an error",
    "kept 1000.",
    2,
    function(scene)
      local exec = { apiVersion = "client.authentication.k8s.io/v1", command = "./absent", interactiveMode = "Never" }
      exec.installHint = ("#"):rep(MIB // 16)
      local cluster = assert(scene:keep(kubeconfig.home()):with({}, { exec = exec }))
      return function()
        return ("kept %d."):format(#select(2, cluster:request()).message:match("#+"))
      end
    end,
  },
  {
    "Contexts, clusters or users that an error lists",
    '"c19", "c20" and more',
    1,
    function(scene)
      local home, contexts = scene:keep(kubeconfig.home()), {}
      for index = 1, 11 do
        contexts[index] = { name = "c" .. 10 + index, context = { cluster = "a" } }
      end
      home:write(".kube/config", json.encode { ["current-context"] = "absent", contexts = contexts })
      return home.load, home
    end,
  },
}
