-- Servers on loopback for routes: a TLS origin, and a company's proxy. Both note the heads that they are sent.
local Daemon = require "tests.support.daemon"
local support = require "tests.support"

local servers = {}

local CERTIFY = [[openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=%s \
  -addext subjectAltName=DNS:localhost,DNS:api.test -keyout @.key -out @.pem]]

-- Whatever name it is asked for, it connects only to loopback.
local PROXY = [[
read -r method target version; echo "$method $target" >>"$1/journal"
while read -r line && [ "${#line}" -gt 1 ]; do echo "$line" >>"$1/journal"; done
printf 'HTTP/1.1 %s Reason\r\nContent-Length: 0\r\n\r\n' "$2"
[ "$2" != 200 ] || exec socat -t 30 - "TCP:127.0.0.1:${target##*:}"]]

local function listen(command)
  local daemon = Daemon.start(function(folder)
    support.write_file(folder .. "/journal", "")
    return (command(folder):gsub("@", folder))
  end)
  daemon.port = tonumber(daemon:await("listening on [^\n]*:(%d+)\n"))
  function daemon.journal()
    return support.read_file(daemon.folder .. "/journal")
  end
  return daemon
end

--- For a `<close>` variable. It is `localhost` and `api.test` to whoever trusts `origin.ca`, but not `origin.other_ca`.
function servers.origin()
  local origin = listen(function(folder)
    for _, name in ipairs { "server", "other" } do
      assert(select(2, support.shell((CERTIFY:format(name):gsub("@", folder .. "/" .. name)))) == 0)
    end
    return "socat -d -d OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=@/server.pem,key=@/server.key "
      .. "'EXEC:lua5.4 tests/support/tls_origin_server.lua @/journal'"
  end)
  origin.ca, origin.other_ca = origin.folder .. "/server.pem", origin.folder .. "/other.pem"
  return origin
end

--- For a `<close>` variable. It answers every CONNECT with `status`.
function servers.proxy(status)
  local proxy = listen(function(folder)
    support.write_file(folder .. "/proxy.sh", PROXY)
    return ("socat -d -d -t 30 TCP-LISTEN:0,bind=127.0.0.1,fork 'EXEC:sh @/proxy.sh @ %d'"):format(status or 200)
  end)
  proxy.url = "http://127.0.0.1:" .. proxy.port
  return proxy
end

--- For a `<close>` variable. It greets, and then repeats what it is sent.
function servers.echo()
  return listen(function()
    return "socat -d -d -t 30 TCP-LISTEN:0,bind=127.0.0.1,fork 'SYSTEM:echo hi; cat'"
  end)
end

--- Everything that a pipe gives until it ends.
function servers.read_all(pipe)
  local parts = {}
  repeat
    local bytes = pipe:read(require("moonpit.loop").deadline(20))
    parts[#parts + 1] = bytes
  until not bytes
  return table.concat(parts)
end

return servers
