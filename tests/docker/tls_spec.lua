local Daemon = require "tests.support.daemon"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

-- The engine has a network of its own, so the port is free. A wrapper on PATH gives dockerd its TLS flags.
local START = [[
set -e; export PATH="$PATH:/usr/sbin:/sbin"
(
  cd @; mkdir bin anonymous
  make() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
    -subj /CN=$name -keyout $name.key -out $name.pem "$@"; }
  make ca; make server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
  make cert -CA ca.pem -CAkey ca.key; mv cert.key key.pem; cp ca.pem anonymous
  echo "#!/bin/sh
    exec $(command -v dockerd) \"\$@\" --host tcp://127.0.0.1:2376 --tlsverify \
      --tlscacert @/ca.pem --tlscert @/server.pem --tlskey @/server.key" >bin/dockerd
  chmod +x bin/dockerd
)
PATH="@/bin:$PATH" scripts/engine.sh start @/engine
scripts/engine.sh enter @/engine scripts/images.sh]]

local SCRIPT = [[
  local client <close>, err = moonpit.connect()
  if not client then return print(err.code) end
  for _, channel in ipairs { "guest", "plain" } do
    local box <close> = assert(moonpit.managed(client, { image = %q }, { channel = channel }))
    io.write(box:execute("wc -c", { stdin = ("x"):rep(1 << 20) }).output)
  end]]

describe("dockerd --tlsverify", function()
  if support.shell("id -u") ~= "0\n" then return pending("takes root to start") end

  support.it("is reached through the docker CLI's variables, by a client with a certificate", function()
    local folder <close> = support.scratch()
    local _ <close> = tables.guard(function()
      support.shell(("scripts/engine.sh stop %s/engine"):format(folder.path))
    end)
    local output, code = support.shell((START:gsub("([^$])@", "%1" .. folder.path)))
    assert.equal(0, code, output)
    local function run(variables)
      local prefix = "scripts/engine.sh enter @/engine env -u DOCKER_TLS DOCKER_HOST=tcp://127.0.0.1:2376 " .. variables
      local child <close> = Daemon.lua(SCRIPT:format(support.BUSYBOX), (prefix:gsub("@", folder.path)))
      return child:finish()
    end
    assert.equal("1048576\n1048576\n", run("DOCKER_TLS_VERIFY=1 DOCKER_CERT_PATH=@"))
    assert.equal("1048576\n1048576\n", run("DOCKER_TLS=1 DOCKER_CONFIG=@"))
    assert.equal("unreachable\n", run("DOCKER_TLS_VERIFY=1 DOCKER_CERT_PATH=@/anonymous"))
    assert.equal("unreachable\n", run("DOCKER_CERT_PATH=@"))
  end)
end)
