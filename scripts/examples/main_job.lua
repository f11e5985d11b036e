-- An agent's job from start to end: upload a project, find its bug, mend it, run its tests, fetch the results.
--   moonpit run main_job.lua [IMAGE]
local moonpit = require "moonpit"

local image = arg[1] or "moonpit-test/debian"
local project = (arg[0]:match("^(.*)/") or ".") .. "/project"
local TESTS = "mkdir -p results && python3 -B -m unittest discover -s tests 2>results/tests.txt"

local last = moonpit.now()

---@param name string
---@param format string
---@param ... any
local function say(name, format, ...)
  local now = moonpit.now()
  print(("%-9s %7.1f ms  %s"):format(name, (now - last) * 1000, format:format(...)))
  last = now
end

local client <close> = assert(moonpit.connect())
local results = os.tmpname()
local name

do
  local box <close> =
    assert(moonpit.managed(client, { image = image, user = "1000:1000" }, { env = { PYTHONPATH = "src" } }))
  name = box.container.name
  say("start", "%s from %s, on the %s channel", name, image, box.channel)

  local hardening =
    box:execute("echo uid $(id -u), $(grep -E 'CapEff|NoNewPrivs' /proc/self/status), network: $(ls /sys/class/net)")
  say("execute", "%s", (hardening.output:gsub("\n$", "")))

  local sent = assert(box:upload(project, ".", { exclude = "__pycache__" }))
  say("upload", "%d files, %d bytes", sent.files, sent.bytes)
  say("glob", "%s", table.concat(assert(box:glob("src/**/*.py")).matches, " "))

  local failing = box:execute(TESTS)
  assert(failing.exit_code == 1, "the tests should fail at first: " .. failing.output)
  say("execute", "the tests exit with %d", failing.exit_code)
  say("grep", "%s", assert(box:grep("FAIL:", { path = "results" })).matches[1].text)

  local suspect = assert(box:grep("< minimum", { glob = "*.py" })).matches[1]
  say("grep", "%s:%d", suspect.path, suspect.line)
  say("read", "%s", assert(box:read(suspect.path, { offset = suspect.line - 1, limit = 1 })).content:match("%S[^\n]*"))
  say("edit", "%d change", assert(box:edit(suspect.path, "count < minimum", "count <= minimum")).occurrences)

  local passing = box:execute(TESTS)
  assert(passing.exit_code == 0, "the tests should pass now: " .. passing.output)
  say("execute", "the tests exit with %d", passing.exit_code)

  assert(box:download("results/tests.txt", results))
  local report <close> = assert(io.open(results))
  say("download", "%s", (report:read("a"):match("Ran.*%S"):gsub("\n+", ": ")))
  os.remove(results)
end

local _, err = moonpit.provisioner(client):find(name)
assert(err and err:is("NotFoundError"), "the container should be gone")
say("remove", "the container is gone")
print("Done: the bug is mended, the tests pass, and nothing is left behind.")
