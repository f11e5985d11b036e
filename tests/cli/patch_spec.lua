local owned = require "tests.support.owned"
local program = require "tests.support.program"
local support = require "tests.support"

describe("moonpit patch and :patch", function()
  support.it("read a file or stdin, and say what changed or why nothing did", function()
    local client <close> = support.connect()
    local folder <close> = support.scratch()
    local held <close> = owned.name(client)
    local function sh(line)
      return program.run(folder.path, ("name=%s; %s"):format(held.name, line))
    end
    support.write_file(folder.path .. "/add", "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+1\n")
    support.write_file(folder.path .. "/edit", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-1\n+2\n")
    support.write_file(folder.path .. "/out", "--- /dev/null\n+++ /tmp/f\n@@ -0,0 +1 @@\n+1\n")
    sh("moonpit up --name $name")
    assert.same({ "add    /workspace/f\n", "", 0 }, { sh("moonpit patch $name add") })
    assert.same({ "update /workspace/f\n", "", 0 }, { sh("cat edit | moonpit patch $name") })
    local output, said, code = sh("moonpit patch $name <edit")
    assert.same({ "", 1 }, { output, code })
    assert.matches("does not match hunk 1", said)
    assert.matches("outside the working directory", (select(2, sh("moonpit patch --confine $name out"))))
    assert.matches('"action":"add"', (sh("moonpit patch --json $name out")))
    assert.equal("add    /workspace/d/f\n", (sh("printf '!mkdir d\\n:cd d\\n:patch add\\n' | moonpit --name $name")))
  end)
end)
