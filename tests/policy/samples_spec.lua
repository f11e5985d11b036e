local moonpit = require "moonpit"
local owned = require "tests.support.owned"
local policies = require "tests.support.policies"
local support = require "tests.support"

local fails, must, program = support.fails, support.must, policies.program

local SPEC = { image = support.DEBIAN }

describe("the replace_on_mismatch policy", function()
  support.it("replaces what no longer fits, from the library and the program", function()
    local heard, event = policies.recorder()
    local client <close> = support.connect { policy = { policies.load("replace_on_mismatch"), { event = event } } }
    local own <close> = owned.name(client)
    local provisioner, spec = moonpit.provisioner(client), moonpit.spec(SPEC, { name = own.name })
    local first = must(provisioner:get_or_create(spec))
    assert.equal(first.id, must(provisioner:get_or_create(spec)).id)
    local changed = moonpit.spec(spec, { env = { V = "2" } })
    local picky <close> = support.connect { policy = policies.load("replace_on_mismatch", { reasons = { "drifted" } }) }
    fails("SpecMismatchError", moonpit.provisioner(picky):get_or_create(changed))
    local second = must(provisioner:get_or_create(changed))
    assert.not_equal(first.id, second.id)
    assert.same({ "replace", first.short_id }, { heard[#heard - 1].type, heard[#heard - 1].sandbox })
    must(second:stop())
    fails("ContainerNotRunningError", provisioner:get_or_create(changed))
    local line = "exec --policy %s --name %s -m 99m -e V=3 'echo $V'"
    assert.same({ "3\n", 0 }, { program(line:format(policies.path("replace_on_mismatch"), own.name)) })
  end)

  support.it("never replaces a container that moonpit did not create", function()
    local client <close> = support.connect { policy = policies.load("replace_on_mismatch") }
    local own <close> = owned.name(client)
    local foreign = owned.foreign(client, own.name)
    local err = fails("SpecMismatchError", moonpit.provisioner(client):get_or_create { image = "x", name = own.name })
    assert.equal("not_created_by_library", err.reason)
    local line = "exec --policy %s --name %s -m 99m -e V=3 true"
    assert.matches("not created by moonpit", (program(line:format(policies.path("replace_on_mismatch"), own.name))))
    assert.equal("running", must(foreign:reload()).status)
    assert.has_error(function()
      policies.load("replace_on_mismatch", { reasons = { "not_created_by_library" } })
    end)
  end)
end)

describe("the keep_on_failure policy", function()
  support.it("keeps a container after a raise or a failed last command, and no other", function()
    local function fate(options, raises, ...)
      local commands, reason = { ... }, nil
      local function on_keep(_, why)
        reason = why
      end
      local observer <close> = support.connect()
      local own <close> = owned.name(observer)
      pcall(function()
        local client <close> = support.connect { policy = policies.load("keep_on_failure", { on_keep = on_keep }) }
        local box = must(moonpit.managed(client, moonpit.spec(SPEC, { name = own.name }), options))
        for _, command in ipairs(commands) do
          box:execute(command)
        end
        if raises then error(raises) end
      end)
      assert.equal(reason ~= nil, moonpit.provisioner(observer):find(own.name) ~= nil)
      return reason
    end
    assert.equal("its scope raised an error", fate(nil, "oops", "true"))
    assert.equal("its last command exited with 3", fate(nil, nil, "true", "exit 3"))
    assert.is_nil(fate(nil, nil, "exit 3", "true"))
    assert.is_nil(fate(nil, moonpit.errors.CancelledError("stopped")))
    assert.is_nil(fate({ lifeline = true }, "oops"))
  end)

  support.it("works in moonpit exec and the REPL", function()
    local client <close> = support.connect()
    local flag = " --policy " .. policies.path("keep_on_failure")
    for arguments, prefix in pairs {
      ["exec" .. flag .. " 'echo clue >f; exit 1'"] = "",
      [flag] = "echo '!echo clue >f; exit 1' |",
    } do
      local output, code = program(arguments, prefix)
      local own <close> = owned.name(client, must(output:match("kept (%S+) because its last command"), output))
      assert.equal(1, code)
      assert.same({ "clue\n", 0 }, { program("exec --name " .. own.name .. " cat f") })
    end
    local output, code = program("exec" .. flag .. " uname -n")
    assert.equal(0, code)
    assert.is_nil(client.backend:inspect(must(output:match("^(%x+)\n$"))))
  end)
end)

describe("the audit_log policy", function()
  support.it("appends a JSON line for each event, whatever a name holds", function()
    local scratch <close> = support.scratch()
    local path = scratch.path .. "/new/audit.jsonl"
    local client <close> = support.connect { policy = policies.load("audit_log", { path = path }) }
    must(moonpit.with(client, SPEC, function(box)
      return box:write('a\n"\xFF', "canary") and box:execute("echo canary; exit 4")
    end))
    local entries = policies.read_log(path)
    assert.equal("connect managed write execute close", policies.finished(entries))
    assert.same({ '/workspace/a\n"\u{FFFD}', 4 }, { entries[6].path, entries[8].exit_code })
    assert.not_matches("canary", support.read_file(path))
    assert.error_matches(function()
      policies.load("audit_log", { path = scratch.path })
    end, "cannot be written")
  end)

  support.it("works in the program, and logs commands when asked", function()
    local scratch <close> = support.scratch()
    local exec, path = "exec --policy " .. policies.path("audit_log"), scratch.path .. "/moonpit/audit.jsonl"
    assert.same({ "one\n", 0 }, { program(exec .. " echo one", "XDG_STATE_HOME=" .. scratch.path) })
    assert.same({ "two\n", 0 }, { program(exec .. " echo two", "MOONPIT_AUDIT_COMMANDS=1 MOONPIT_AUDIT_LOG=" .. path) })
    local entries = policies.read_log(path)
    assert.equal("connect managed execute close connect managed execute close", policies.finished(entries))
    assert.not_equal(entries[1].id, entries[9].id)
    assert.same({ { "echo", "two" }, true }, { entries[14].command, entries[14].allowed })
    assert.not_matches('"one"', support.read_file(path))
  end)
end)
