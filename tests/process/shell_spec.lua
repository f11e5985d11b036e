local commands = require "tests.support.commands"
local support = require "tests.support"

local must = support.must

local SHELLS = {
  dash = { channels = support.BOTH_CHANNELS },
  BusyBox = { spec = { image = support.BUSYBOX } },
  bash = { options = { shell = { "bash", "-c" } } },
}

for name, setting in pairs(SHELLS) do
  describe("a shell under " .. name, function()
    support.in_sandbox("keeps its folder and variables through every kind of failure", setting, function(box)
      local shell = must(box:shell { env = { GIVEN = "g" } })
      local function run(line, options)
        local result = shell:run(line, options)
        return { result.output, result.exit_code }
      end
      local ODD = 'it\'s "odd"\nB=2\n\\ $x \t é'
      assert.same(
        { "", 0 },
        run('mkdir "a b"; cd "a b"; A=$(cat); export E=1 GONE=1; unset HOME; umask 077', { stdin = ODD })
      )
      assert.same({ "err\nout\n", 1 }, run("unset GONE; echo err >&2; echo out; false"))
      assert.equal(2, run("if then")[2])
      assert.equal(2, run("echo 'unclosed")[2])
      assert.same({ "", 9 }, run("N=1; exit 9"))
      assert.same({ "", 1 }, run("set -eu; N=${N}2; false; N=never"))
      assert.same({ "own\n", 0 }, run("trap 'echo own' EXIT; N=${N}3"))
      assert.same({ "", 0 }, run("cat"))
      assert.equal(124, run("cd /; N=lost; while :; do :; done", { timeout = 0.3 })[2])
      assert.equal(137, run("N=lost; kill -9 $$")[2])
      assert.equal("/workspace/a b", shell.cwd)
      assert.same(
        { ODD .. "|/workspace/a b|123|g|unset|unset|E=1\n0077\n", 0 },
        run([[printf '%s|' "$A" "$PWD" "$N" "$GIVEN" "${HOME-unset}" "${GONE-unset}"; env | grep '^[ABEN]='; umask]])
      )
      assert.equal("\n", box:execute("echo $A$E").output)

      assert.same({ "", 0 }, run("exec 9>/tmp/lock; L=1"))
      assert.same({ "", 3 }, run("exec 9>>/tmp/lock; L=${L}2; exit 3"))
      assert.same({ "", 0 }, run("exec 7>>/tmp/lock"))
      assert.same({ "12\n", 0 }, run("cat /tmp/lock; echo $L"))

      run('rmdir "$PWD"')
      assert.equal("file_not_found", shell:run("echo here").error.code)
      assert.same({ "/workspace\n", 0 }, run("pwd"))
    end)
  end)
end

describe("a shell", function()
  support.in_sandbox("spares earlier background jobs at a timeout, and caps its output", {}, function(box)
    local shell = must(box:shell())
    assert.equal(0, shell:run("sleep 830 &").exit_code)
    assert.is_true(shell:run("sleep 831", { timeout = 0.2 }).timed_out)
    commands.await_sleepers(box, "83[01]", 1)
    local result = shell:run("seq 100000; X=after", { max_output_size = 4 })
    assert.same({ "1\n2\n", true, 588895 }, { result.output, result.truncated, result.total_bytes })
    assert.equal("after\n", shell:run("echo $X").output)
    shell:run("BIG=$(seq 100000)")
    assert.equal("588894\n", shell:run("echo ${#BIG}").output)
  end)

  support.in_sandbox("keeps functions and arrays under bash", SHELLS.bash, function(box)
    local shell = must(box:shell())
    shell:run('greet() {\n  X="it\'s"\n  echo "$X $1"\n}; L=(a "b c")')
    assert.equal("it's b c\n", shell:run('greet "${L[1]}"').output)
  end)

  support.in_sandbox("is refused where there is none", { spec = { image = support.EMPTY } }, function(box)
    assert.matches("no POSIX shell", support.fails("UnsupportedError", box:shell()).message)
  end)
end)
