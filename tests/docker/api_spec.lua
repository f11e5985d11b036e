local Daemon = require "tests.support.daemon"
local Mock = require "tests.support.mock_engine"
local moonpit = require "moonpit"
local socket = require "socket"
local support = require "tests.support"

local must, fails = support.must, support.fails

local CERTIFICATES = [[
make() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
  -subj /CN=$name -keyout $name.key -out $name.pem "$@"; }
make ca && make other && make server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 &&
  make cert -CA ca.pem -CAkey ca.key && mv cert.key key.pem]]

--- socat on loopback in front of the engine under test, and its "host:port".
local function front(listener)
  local engine <close> = support.connect()
  local place = engine.backend.api.endpoint
  local target = place.socket and "UNIX-CONNECT:" .. place.socket or "TCP:" .. place.authority
  local daemon = Daemon.start(("socat -d -d -t 30 %s,bind=127.0.0.1,fork %s"):format(listener, support.quote(target)))
  return daemon, daemon:await("listening on AF=2 (127%.0%.0%.1:%d+)\n")
end

local function exercise(options)
  local client <close> = support.connect(options)
  local input = ("0123456789abcde\n"):rep(1 << 16)
  for _, channel in ipairs(support.BOTH_CHANNELS) do
    local box <close> = must(moonpit.managed(client, { image = support.BUSYBOX }, { channel = channel }))
    local result = box:execute("cat; echo end", { stdin = input, max_output_size = false, timeout = 30 })
    assert.same({ 0, #input + 4 }, { result.exit_code, #result.output }, result.output:sub(1, 200))
    assert.is_true(result.output == input .. "end\n")
  end
end

local function connect_in_child(prefix)
  local child <close> = Daemon.lua('print(select(2, moonpit.connect()) or "connected")', prefix)
  return child:finish()
end

describe("the connection to an engine", function()
  for offered, used in pairs { ["1.41"] = "1.41", ["1.43"] = "1.43", ["1.52"] = "1.44" } do
    support.it(("speaks API %s to one that offers up to %s"):format(used, offered), function()
      local mock <close> = Mock.start({ { "GET .*/json", { json = Mock.container() } } }, { version = offered })
      local client <close> = mock:connect()
      must(moonpit.provisioner(client):find("mock"))
      assert.equal("/v" .. used .. "/containers/mock/json", mock:requests()[2].target)
    end)
  end

  support.it("refuses an engine that is too old, and a server that is none", function()
    local old <close> = Mock.start({}, { version = "1.40" })
    assert.matches("upgrade", fails("UnsupportedError", moonpit.connect { host = old.host }).message)
    local web <close> = Mock.start { { "GET /_ping", { body = "<html>" } } }
    assert.matches("not an engine's", fails("unreachable", moonpit.connect { host = web.host }).message)
  end)

  support.behaves('tells "not running", and falls back to no other engine', function()
    local mock <close> = Mock.start()
    mock.daemon:kill()
    local deaf = socket.tcp()
    assert(deaf:bind("127.0.0.1", 0))
    local port = select(2, deaf:getsockname())
    for _, host in ipairs { mock.host, mock.host .. ".missing", "tcp://127.0.0.1:" .. port } do
      local err = fails("unreachable", moonpit.connect { host = host })
      assert.matches(host .. " (the host option): not running", err.message, 1, true)
    end
    deaf:close()
  end)

  support.it('tells "permission denied"', function()
    local mock <close> = Mock.start()
    local prefix = "env DOCKER_HOST=" .. support.quote(mock.host)
    if support.shell("id -u") == "0\n" then
      prefix = prefix .. " setpriv --inh-caps -all --bounding-set -dac_override"
    end
    assert.equal("connected\n", connect_in_child(prefix))
    support.shell("chmod 0 " .. support.quote(mock.socket))
    assert.matches("(DOCKER_HOST): permission denied", connect_in_child(prefix), 1, true)
  end)

  support.behaves("works over TCP, with or without a scheme", function()
    local _ <close>, address = front("TCP-LISTEN:0")
    exercise { host = "tcp://" .. address }
    must(moonpit.connect { host = address }):close()
  end)

  support.behaves("works over TLS, and checks both ends", function()
    local folder <close> = support.scratch()
    local at = folder.path .. "/"
    assert.equal(0, select(2, support.shell(("cd %s; %s"):format(support.quote(at), CERTIFICATES))))
    local _ <close>, address =
      front((("OPENSSL-LISTEN:0,cert=@server.pem,key=@server.key,cafile=@ca.pem"):gsub("@", at)))
    local host, cert, key = "tcp://" .. address, at .. "cert.pem", at .. "key.pem"
    exercise { host = host, tls = { ca = at .. "ca.pem", cert = cert, key = key } }
    must(moonpit.connect { host = host, tls = { cert = cert, key = key, verify = false } }):close()
    for _, tls in ipairs { false, true, { ca = at .. "ca.pem" }, { ca = at .. "other.pem", cert = cert, key = key } } do
      fails("unreachable", moonpit.connect { host = host, tls = tls })
    end
    local variables = "env DOCKER_HOST=%s DOCKER_TLS_VERIFY=1 DOCKER_CERT_PATH=%s"
    assert.equal("connected\n", connect_in_child(variables:format(host, support.quote(at))))
  end)

  support.it("ignores proxy variables", function()
    local stub <close> = Mock.start({}, { transport = "tcp" })
    local _ <close>, address = front("TCP-LISTEN:0")
    local variables = "env -u no_proxy -u NO_PROXY http_proxy=@ https_proxy=@ HTTP_PROXY=@ all_proxy=@ ALL_PROXY=@"
    local source = [[
      for _, options in ipairs { {}, { host = %q } } do
        local box <close> = assert(moonpit.managed(assert(moonpit.connect(options)), { image = %q }))
        io.write(box:execute("echo hi").output)
      end]]
    local prefix = variables:gsub("@", (stub.host:gsub("^tcp", "http")))
    local child <close> = Daemon.lua(source:format(address, support.BUSYBOX), prefix)
    assert.equal("hi\nhi\n", child:finish())
    assert.same({}, stub:requests())
  end)
end)
