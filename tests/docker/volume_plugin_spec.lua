local Mock = require "tests.support.mock_engine"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local function run(command, ...)
  local output, code = support.shell(command:format(...))
  assert.equal(0, code, output)
  return output
end

describe("a volume plugin that takes one Mount", function()
  local is_root = support.shell("id -u") == "0\n" -- the private engine must be Docker
  local it_as_root = is_root and support.needing("private_engines").it or pending

  it_as_root("serves a sandbox, transfers included", function()
    local folder <close> = support.scratch()
    local engine, data = folder.path .. "/engine", folder.path .. "/data"
    local volume = { Name = "shared", Mountpoint = data }
    local plugin <close> = Mock.start {
      { "POST /Plugin.Activate", { json = { Implements = { "VolumeDriver" } } } },
      { "POST /VolumeDriver.Mount", { json = volume }, { json = { Err = "it is mounted already" } } },
      { "POST /VolumeDriver.Get", { json = { Volume = volume } }, body = '"shared"' },
      { "POST /VolumeDriver.Get", { json = { Err = "no such volume" } } },
      { "POST /VolumeDriver.Capabilities", { json = { Capabilities = { Scope = "local" } } } },
      { "POST /VolumeDriver.*", { json = volume } },
    }
    local host = run("mkdir %s && scripts/engine.sh start %s", data, engine):match("unix://[^\n]+")
    local _ <close> = tables.guard(function()
      run("scripts/engine.sh stop %s", engine)
    end)
    run("scripts/engine.sh enter %s scripts/images.sh busybox", engine)
    local plugins = ("/proc/%d/root/run/docker/plugins"):format(support.read_file(engine .. "/pid")) -- its own /run
    run("mkdir -p %s && ln -s %s %s/test.sock", plugins, plugin.socket, plugins)

    local client <close> = support.connect { host = host }
    client.backend.api:call("POST", "/volumes/create", { json = { Name = "shared", Driver = "test" } })
    -- Without nocopy, Docker itself mounts a volume once more, to fill it from the folder that it covers.
    local spec = { image = support.BUSYBOX, volumes = { shared = { bind = "/workspace", mode = "nocopy" } } }
    local box <close> = support.must(moonpit.managed(client, spec))
    assert.is_nil(box:upload_files({ { path = "note", content = "hello" } })[1].error)
    assert.equal("hello", support.read_file(data .. "/note"))
    assert.equal("hello", box:download_files({ "note" })[1].content)
    assert.equal("hello", box:execute("cat note", { user = "nobody" }).output)
    assert.equal(1, #plugin:requests("POST /VolumeDriver.Mount"))
  end)
end)
