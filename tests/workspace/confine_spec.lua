local files = require "tests.support.files"
local moonpit = require "moonpit"
local support = require "tests.support"
local traits = require "tests.support.traits"

local must, run = support.must, files.run

local function refused(words, ...)
  local err = support.fails("permission_denied", ...)
  assert.truthy(err.message:find(words, 1, true), err.message)
  assert.truthy(err.message:find("sandbox option confine", 1, true), err.message)
  return err
end

local function outside(...)
  return refused("outside the working directory", ...)
end

local function read_only(...)
  return refused("read-only grant", ...)
end

local function adding(path)
  return ("*** Begin Patch\n*** Add File: %s\n+x\n*** End Patch\n"):format(path)
end

local CONFINED = { options = { confine = true } }
local GRANTS = { ["/tmp/ro"] = "read", ["/tmp/ro/out"] = "write", ["/workspace/repo/.git"] = "read" }

describe("confine", function()
  support.in_sandbox("leaves every tool working inside", CONFINED, function(box)
    assert.is_true(must(box:write("a/b/c.txt", "one\n")).atomic)
    run(
      box,
      "ln -s a/b rel; ln -s /workspace/a/b/c.txt abs; ln -s new/deep.txt dangling; ln -s loop loop; ln a/b/c.txt hard"
    )
    must(box:edit("abs", "one", "two"))
    assert.equal("two\n", must(box:read("rel/c.txt")).content)
    assert.equal("two\n", files.get(box, "hard"))
    must(box:write("dangling", "made"))
    assert.equal("made", run(box, "cat new/deep.txt"))
    assert.equal("symlink", must(box:stat("abs")).type)
    assert.equal("file", must(box:stat("abs", { follow = true })).type)
    assert.same({ "/workspace/rel/c.txt" }, files.column(must(box:ls("rel")).entries, "path"))
    assert.equal(3, #must(box:grep("two")).matches)
    assert.equal(1, #must(box:grep("two", { path = "abs" })).matches)
    assert.is_true(must(box:mkdir("x/y/z")).created)
    assert.is_false(must(box:mkdir("rel")).created)
    must(box:rename("x", "p/q/x"))
    assert.equal(5, must(box:delete("p")).removed)
    support.fails("invalid_path", box:read("loop"))
    support.fails("file_not_found", box:read("no/such"))
    support.fails("not_a_directory", box:write("hard/below", ""))
    assert.is_nil(box:stat("no"))

    local folder <close> = support.scratch()
    files.on_host(folder.path, "mkdir -p in/d && echo x >in/d/f && ln -s d/f in/l && chmod 550 in/d")
    must(box:upload(folder.path .. "/in", "up/tree"))
    assert.equal("550\n", run(box, "stat -c %a up/tree/d"))
    must(box:download("up/tree", folder.path .. "/out"))
    files.on_host(folder.path, "diff -r --no-dereference in out")
  end)

  support.in_sandbox("refuses every tool outside, by name or through a link", CONFINED, function(box)
    run(box, "mkdir /tmp/o; echo secret >/tmp/o/f; touch own")
    run(box, "ln -s /tmp/o out; ln -s ../tmp/o/f file; ln -s /tmp/o/new dangling")
    local folder <close> = support.scratch()
    files.on_host(folder.path, "mkdir -p in/out && echo x >in/out/planted")
    for _, base in ipairs { "/tmp/o", "../tmp/o", "out", "/proc/self/root/tmp/o", "/workspace-not" } do
      outside(box:read(base .. "/f"))
      outside(box:read(base .. "/missing/too"))
      outside(box:write(base .. "/f", "x"))
      outside(box:write(base .. "/d/new", "x"))
      outside(box:edit(base .. "/f", "secret", "x"))
      outside(box:stat(base .. "/f"))
      outside(box:ls(base))
      outside(box:glob("*", { path = base }))
      outside(box:grep("secret", { path = base }))
      outside(box:mkdir(base .. "/d/e"))
      outside(box:delete(base .. "/f"))
      outside(box:rename(base .. "/f", "taken"))
      assert.matches("/put$", outside(box:rename("own", base .. "/put")).path)
      outside(box:upload(folder.path .. "/in", base))
      outside(box:download(base, folder.path .. "/got"))
      outside(box:apply_patch(adding(base .. "/new")))
      outside(nil, box:upload_files({ { base .. "/new", "x" } })[1].error)
      outside(nil, box:download_files({ base .. "/f" })[1].error)
    end
    outside(box:read("file"))
    outside(box:stat("file", { follow = true }))
    outside(box:write("dangling", "x"))
    outside(box:mkdir("dangling"))
    outside(box:upload(folder.path .. "/in", "."))
    assert.same({}, must(box:grep("secret")).matches)
    assert.same({ "/workspace/own" }, must(box:glob("**/*")).matches)
    must(box:download(".", folder.path .. "/all"))
    assert.equal("", (support.shell("grep -Rs secret " .. folder.path)))
    must(box:rename("file", "moved"))
    assert.equal(1, must(box:delete("out")).removed)
    assert.equal("f\nsecret\n", run(box, "ls -A /tmp/o; cat /tmp/o/f"))
  end)

  support.in_sandbox("lets the deepest grant decide", { options = { confine = GRANTS } }, function(box)
    run(box, "mkdir -p /tmp/ro repo/.git; echo r >/tmp/ro/f; echo h >repo/.git/HEAD; ln -s repo/.git git; mkdir other")
    assert.equal("r\n", must(box:read("/tmp/ro/f")).content)
    read_only(box:write("/tmp/ro/f", "x"))
    read_only(box:edit("git/HEAD", "h", "x"))
    read_only(box:mkdir("/tmp/ro/d"))
    read_only(box:delete("git/HEAD"))
    read_only(box:delete("repo"))
    read_only(box:delete("."))
    read_only(box:rename("repo", "elsewhere"))
    read_only(box:rename("/tmp/ro/f", "f"))
    assert.equal("/workspace/repo", read_only(box:rename("other", "repo")).path)
    read_only(box:apply_patch(adding("git/config")))
    outside(box:ls("/tmp"))
    must(box:write("/tmp/ro/out/deep/f", "w"))
    must(box:write("repo/.gitignore", "w"))
    assert.equal("r\nh\n", run(box, "cat /tmp/ro/f repo/.git/*"))
  end)

  support.in_sandbox("does not confine commands, or another sandbox", CONFINED, function(box)
    assert.equal("/etc\n", run(box, "pwd", { cwd = "/etc" }))
    assert.equal(0, must(must(box:spawn("true", { cwd = "/etc" })):wait()).exit_code)
    local free <close> = must(moonpit.sandbox(box.container))
    must(free:read("/etc/passwd"))
    outside(box:read("/etc/passwd"))
  end)

  support.in_sandbox("holds for each user and after a reconnect, with grants where they were", {}, function(owner)
    run(owner, "mkdir /tmp/real; ln -s real /tmp/grant; echo r >/tmp/real/f")
    local box <close> = must(moonpit.sandbox(owner.container, { confine = { ["/tmp/grant"] = "read" } }))
    assert.equal("r\n", must(box:read("/tmp/grant/f")).content)
    run(owner, "ln -sfn /etc /tmp/grant")
    box.context:channel({}):close()
    for _, options in ipairs { {}, traits.only("other_users", { user = "4321" }) } do
      outside(box:read("/etc/passwd", options))
      outside(box:read("/tmp/grant/passwd", options))
      assert.equal("r\n", must(box:read("/tmp/real/f", options)).content)
    end
  end)

  support.in_sandbox("is not misled by a folder that keeps turning into a link", CONFINED, function(box)
    run(box, "mkdir /tmp/o folder; echo secret >/tmp/o/f; echo fine >folder/f; ln -s /tmp/o link")
    local swapper = must(box:spawn("while :; do mv -T folder d; mv -T d folder; mv -T link d; mv -T d link; done"))
    for _ = 1, 1500 do
      local page = box:read("d/f")
      assert.is_true(not page or page.content == "fine\n")
      box:edit("d/f", "secret", "changed")
    end
    must(swapper:kill())
    assert.equal("f\nsecret\n", run(box, "ls -A /tmp/o; cat /tmp/o/f"))
  end)

  support.in_sandbox("refuses to open where it would mean nothing", {}, function(owner)
    local function open(options)
      return moonpit.sandbox(owner.container, options)
    end
    run(owner, "ln -s / /tmp/root")
    support.fails("UnsupportedError", open { confine = true, channel = "plain" })
    support.fails("invalid_path", open { confine = true, working_dir = "/" })
    support.fails("invalid_path", open { confine = { ["/tmp/root"] = "read" } })
    for _, wrong in ipairs { "yes", { "/data" }, { data = "read" }, { ["/data"] = "rw" } } do
      assert.error_matches(function()
        open { confine = wrong }
      end, 'sandbox option "confine" must be')
    end
    local reader <close> = must(open { confine = { ["/"] = "read" } })
    must(reader:read("/etc/passwd"))
    must(reader:write("f", ""))
    read_only(reader:write("/tmp/f", ""))
  end)
end)
