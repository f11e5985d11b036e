local Child = require "moonpit.net.child"
local Socket = require "moonpit.net.socket"
local json = require "moonpit.base.json"
local moonpit = require "moonpit"
local pipe = require "moonpit.net.pipe"
local program = require "tests.support.program"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local POLICY = [[
return {
  admit = function(proceed, request)
    if request.spec.user then return nil, "no users" end
    return proceed(request)
  end,
  open = function(proceed, request)
    if not request.managed then return nil, "only managed ones" end
    return proceed(request)
  end,
  command = function(proceed, request)
    request.env = { SEEN = "by the policy" }
    return proceed(request)
  end,
  path = function(proceed, request)
    if request.path:find("^/etc") then return nil, "not there" end
    return proceed(request)
  end,
}]]

local Peer = {}
Peer.__index = Peer

local function start(...)
  local child = support.must(Child.start { program.PATH, "serve", ... })
  return setmetatable({ child = child, pipe = pipe.over(Socket.new(child)), unread = "", replies = {}, id = 0 }, Peer)
end

function Peer:send(method, params)
  self.id = self.id + 1
  self.pipe:write(json.encode { jsonrpc = "2.0", id = self.id, method = method, params = params } .. "\n", 60)
  return self.id
end

--- Returns the result, or `nil` and the error.
function Peer:await(id)
  while not self.replies[id] do
    local bytes = assert(self.pipe:read(moonpit.now() + 60), self.child:complaint())
    self.unread = (self.unread .. bytes):gsub("([^\n]*)\n", function(line)
      local reply = support.must(json.decode(line))
      self.replies[reply.id or "other"] = reply
      return ""
    end)
  end
  return self.replies[id].result, self.replies[id].error
end

function Peer:call(method, params)
  return self:await(self:send(method, params))
end

function Peer:refusal(method, params)
  local result, fault = self:call(method, params)
  assert.is_nil(result)
  return fault
end

--- Opens a managed sandbox. Returns what makes parameters for it, and its container.
function Peer:managed()
  local opened = assert(self:call("sandbox.managed", { spec = { image = support.BUSYBOX } }))
  local function about_it(params)
    return tables.merge(params, { sandbox = opened.sandbox })
  end
  return about_it, opened.container
end

--- Ends the input, and waits for the program to end.
function Peer:leave()
  if self.left then return end
  self.left = true
  self.pipe:finish()
  repeat
  until not self.pipe:read(moonpit.now() + 60)
  support.eventually(function()
    return self.child.process:code()
  end)
  assert.same({ 0, "" }, { self.child.process:code(), self.child:complaint() })
end

function Peer:__close()
  local _ <close> = self.child
  local _ <close> = self.pipe
  self:leave()
end

describe("moonpit serve", function()
  support.it("says which protocol it speaks, and documents each method", function()
    local peer <close> = start("--protocol", "1")
    local hello, manual = peer:call("hello"), support.read_file("docs/stdio.md")
    assert.same({ 1, moonpit.version }, { hello.protocol, hello.version })
    assert.is_true(tables.contains(hello.methods, "sandbox.execute"))
    for _, method in ipairs(hello.methods) do
      assert.matches("[`.]" .. method:match("[^.]+$") .. "`", manual)
    end
    local output, code = support.shell(program.PATH .. " serve --protocol 2 </dev/null")
    assert.equal(1, code)
    assert.matches('speaks protocol 1, not "2"', output)
  end)

  support.it("leaves the pipes that it shared blocking", function()
    local script = "true | { %s serve; grep flags /proc/self/fdinfo/0 /proc/self/fdinfo/1 -h; } | cat"
    assert.matches("^flags:%s+00\nflags:%s+01%s*$", (support.shell(script:format(program.PATH))))
  end)

  support.it("tells misuse from failure, and goes on", function()
    local peer <close> = start()
    for complaint, request in pairs {
      ['^unknown spec field "imag"'] = { "provision", { spec = { imag = "a" } } },
      ['^unknown parameter "nmae"'] = { "find", { nmae = "a" } },
      ['^unknown engine field "policy"'] = { "list", { engine = { policy = {} } } },
      ['^"container" must be a container\'s id'] = { "delete", { container = "../images" } },
      ["one that is open"] = { "sandbox.read", { sandbox = 7, path = "a" } },
    } do
      local fault = peer:refusal(table.unpack(request))
      assert.equal(-32602, fault.code)
      assert.matches(complaint, fault.message)
    end
    local fault = peer:refusal("find", { name = support.unique("absent") })
    assert.same({ -32000, { "NotFoundError", "SandboxError" } }, { fault.code, fault.data.classes })
  end)

  support.it("works in a sandbox, cancels, and removes it when the peer leaves", function()
    local client <close> = support.connect()
    local peer <close> = start()
    local box, container = peer:managed()
    local name, content = { ["$bytes"] = "L3RtcC//" }, { ["$bytes"] = "AP8=" }
    assert.same(name, peer:call("sandbox.write", box { path = name, content = content }).path)
    local files = peer:call("sandbox.download_files", box { paths = { name, "absent" } })
    assert.same({ content, "file_not_found" }, { files[1].content, files[2].error.code })
    assert.equal("é\0", peer:call("sandbox.execute", box { command = { "cat" }, stdin = "é\0" }).output)

    local function sleeps()
      return peer:call("sandbox.execute", box { command = "ps" }).output:find("sleep 600")
    end
    local sleeper = peer:send("sandbox.execute", box { command = "sleep 600; true" })
    support.eventually(sleeps)
    assert.is_true(peer:call("cancel", { id = sleeper }))
    assert.equal(-32800, select(2, peer:await(sleeper)).code)
    support.eventually(function()
      return not sleeps()
    end)

    peer:send("sandbox.execute", box { command = "sleep 600; true" })
    support.eventually(sleeps)
    peer:leave()
    support.fails("NotFoundError", moonpit.provisioner(client):find(container.name))
  end)

  support.it("has no route round a hook", function()
    local folder <close> = support.scratch()
    support.write_file(folder.path .. "/policy.lua", POLICY)
    local peer <close> = start("--policy", folder.path .. "/policy.lua")
    for _, method in ipairs { "provision", "get_or_create", "sandbox.managed" } do
      local spec = { image = support.BUSYBOX, name = support.unique("serve"), user = "1" }
      assert.equal("admit", peer:refusal(method, { spec = spec }).data.hook)
    end
    local box, container = peer:managed()
    assert.equal("open", peer:refusal("sandbox.open", { container = container.id }).data.hook)
    assert.equal("by the policy\n", peer:call("sandbox.execute", box { command = "echo $SEEN" }).output)
    for method, params in pairs {
      read = {},
      ls = {},
      stat = {},
      mkdir = {},
      delete = {},
      write = { content = "" },
      edit = { old = "a", new = "b" },
      glob = { pattern = "*" },
      grep = { pattern = "a" },
      rename = { new_path = "a" },
      upload = { host_path = folder.path },
      download = { host_path = folder.path .. "/copy" },
    } do
      params.path = "/etc/passwd"
      assert.equal("path", peer:refusal("sandbox." .. method, box(params)).data.hook, method)
    end
    assert.equal("path", peer:call("sandbox.download_files", box { paths = { "/etc/passwd" } })[1].error.hook)
  end)

  support.it("passes on the calls that take few arguments or none", function()
    local folder <close> = support.scratch()
    local peer <close> = start()
    local box, container = peer:managed()
    local host_path, patch = folder.path .. "/saved.tar", "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch\n"
    assert(peer:call("sandbox.snapshot", box { host_path = host_path }))
    assert(peer:call("sandbox.apply_patch", box { patch = patch }))
    assert.equal(1, #peer:call("sandbox.diff", box { host_path = host_path }).added)
    assert(peer:call("sandbox.restore", box { host_path = host_path }))
    assert.same({}, peer:call("sandbox.ls", box {}).entries)
    assert.same({}, (peer:call("sandbox.pending", box {})))
    assert.same({}, (peer:call("sandbox.egress_log", box {})))
    assert.same({ killed = 0 }, (peer:call("sandbox.kill_all", box {})))
    assert.equal("timeout", peer:refusal("sandbox.wait_for_port", box { port = 81, timeout = 0.01 }).data.code)
    assert.equal("running", peer:call("container.reload", { container = container.id }).status)
    local ids = {}
    for index, listed in ipairs(peer:call("list")) do
      ids[index] = listed.id
    end
    assert.is_true(tables.contains(ids, container.id))
    assert.is_true(peer:call("sandbox.close", box {}))
    assert.is_true(peer:call("sandbox.close", box {}))
    assert.is_true(peer:call("delete", { container = container.id }))
  end)
end)
