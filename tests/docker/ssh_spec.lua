local Daemon = require "tests.support.daemon"
local User = require "tests.support.user"
local endpoint = require "moonpit.docker.endpoint"
local errors = require "moonpit.errors"
local moonpit = require "moonpit"
local support = require "tests.support"

local must, fails = support.must, support.fails

local SERVER = [[
HostKey @/host_key
AuthorizedKeysFile @/key.pub
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
SetEnv HOME=@
ForceCommand @/bin/remote
]]
local CLIENT = [[
IdentityFile @/key
IdentitiesOnly yes
UserKnownHostsFile @/known_hosts
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking accept-new
KexAlgorithms curve25519-sha256
]]
-- Without the docker CLI, socat stands in, behind a cat that ends the session when the engine's side ends.
local REMOTE = [[
[ "$SSH_ORIGINAL_COMMAND" = "docker system dial-stdio" ] || exit 127
if command -v docker >/dev/null; then exec docker --host %s system dial-stdio; fi
mkfifo "$HOME/out$$" && exec 3<&0
socat -t 30 -,shut-close %s <&3 >"$HOME/out$$" 2>/dev/null &
exec cat "$HOME/out$$"]]

--- A real sshd in front of the engine under test, and its address. socat listens, as sshd cannot pick a port.
local function serve(user)
  local engine <close> = support.connect()
  local place, home = engine.backend.api.endpoint, user.home
  local target = place.socket and "UNIX-CONNECT:" .. place.socket or "TCP:" .. place.authority
  local settings = user:write("ssh_config", (CLIENT:gsub("@", home)))
  user:program("remote", REMOTE:format(support.quote(place.address), support.quote(target)))
  user:program("ssh", ('echo $$ >>"$HOME/pids"; PATH=${PATH#*:} exec ssh -F %s "$@"'):format(settings))
  user:program("sshd", "exec /usr/sbin/sshd -i -f " .. user:write("sshd_config", (SERVER:gsub("@", home))))
  support.shell(("cd %s; for key in key host_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done"):format(home))
  if support.shell("id -u") == "0\n" then support.shell("mkdir -p /run/sshd") end -- as its service does
  local daemon =
    Daemon.start(("socat -d -d TCP-LISTEN:0,bind=127.0.0.1,nodelay,fork EXEC:%s/bin/sshd,nofork"):format(home))
  return daemon, "ssh://" .. daemon:await("listening on AF=2 (127%.0%.0%.1:%d+)\n")
end

describe("an ssh:// engine", function()
  it("is reached by the command that the docker CLI runs", function()
    for address, command in pairs {
      ["ssh://engine.test/"] = "-- engine.test docker",
      ["ssh://me@engine.test:2222"] = "-l me -p 2222 -- engine.test docker",
      ["ssh://me%40corp@[::1]/run/d.sock"] = "-l me@corp -- ::1 docker --host unix:///run/d.sock",
    } do
      local words = table.concat(endpoint.parse(address, "it").command, " ")
      assert.equal("ssh -T -o ConnectTimeout=15 -o ControlMaster=no " .. command .. " system dial-stdio", words)
    end
  end)

  it("cannot smuggle an option or a shell's syntax, and takes no password", function()
    for rest in (",-V,me@-V,-V@h,%2DV@h,a%20b@h,h/a;b,h?a,$h,me:hunter2@h,@h"):gmatch("[^,]*") do
      local err = fails("bad_address", errors.attempt(endpoint.parse, "ssh://" .. rest, "it"))
      assert.not_matches("hunter2", err.message)
    end
  end)

  support.behaves("runs sandboxes over few logins, and leaves no ssh behind", function()
    local user <close> = User.new()
    local _ <close>, host = serve(user)
    local client <close> = support.connect { host = host }
    for _ = 1, 5 do
      assert.is_nil(moonpit.provisioner(client):find(support.unique("none")))
    end
    assert.equal(1, (user:processes()))
    local input = ("0123456789abcde\n"):rep(1 << 16)
    for _, channel in ipairs(support.BOTH_CHANNELS) do
      local box <close> = must(moonpit.managed(client, { image = support.BUSYBOX }, { channel = channel }))
      local result = box:execute("cat; echo end", { stdin = input, max_output_size = false, timeout = 30 })
      assert.same({ 0, #input + 4 }, { result.exit_code, #result.output }, result.output:sub(1, 200))
      must(box:upload(user:write("big", input), "big"))
      must(box:download("big", user.home .. "/" .. channel))
      assert.is_true(support.read_file(user.home .. "/" .. channel) == input)
    end
    client:close()
    assert.same({}, select(2, user:processes()))
  end)

  support.it("logs in again after a kept connection has died, and reports a refusal in ssh's words", function()
    local user <close> = User.new()
    local _ <close>, host = serve(user)
    local client <close> = support.connect { host = host }
    local pid = select(2, user:processes())[1]
    support.shell("kill " .. pid)
    support.eventually(function()
      return support.read_file("/proc/" .. pid .. "/stat"):find(") Z ", 1, true)
    end)
    assert.is_table(client.backend:info())
    client:close()
    user:write("key.pub", "")
    assert.matches("ssh says: .*Permission denied", fails("unreachable", moonpit.connect { host = host }).message)
    assert.same({ 3, {} }, { user:processes() })
    user:set("PATH", user.home .. "/none")
    local _, err = moonpit.connect { host = host }
    user:set("PATH", user.saved.PATH)
    assert.matches("ssh cannot be run", err.message)
  end)

  support.it("loses its managed sandbox and every ssh when the owner is killed", function()
    local client <close> = support.connect()
    local user <close> = User.new()
    local _ <close>, host = serve(user)
    local name = support.unique("ssh")
    local source = [[
      local box <close> = assert(moonpit.managed(assert(moonpit.connect { host = %q }), { image = %q, name = %q }))
      print("ready")
      moonpit.sleep(600)]]
    local owner <close> = Daemon.lua(source:format(host, support.BUSYBOX, name))
    owner:await("ready")
    owner:kill()
    support.eventually(function()
      return not moonpit.provisioner(client):find(name)
    end)
    for _, pid in ipairs(select(2, user:processes())) do
      support.eventually(function()
        return not support.shell(("cat /proc/%s/stat"):format(pid)):find("%) [^Z] ")
      end)
    end
  end)

  support.it("is given up when its task is cancelled", function()
    local user <close> = User.new()
    user:program("ssh", 'echo $$ >>"$HOME/pids"; exec sleep 600')
    local task = moonpit.task(moonpit.connect, { host = "ssh://127.0.0.1:1" })
    support.eventually(function()
      return user:processes() == 1
    end)
    task:cancel()
    fails("CancelledError", task:wait())
    assert.same({ 1, {} }, { user:processes() })
  end)
end)
