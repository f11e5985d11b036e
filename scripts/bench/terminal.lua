-- From a keystroke to its echo, on a terminal in the sandbox.
local measure = require "measure"
local moonpit = require "moonpit"

local KEYS, TARGET = 2000, 0.001

---@param client moonpit.Client
---@param image string
return function(client, image)
  local box <close> = assert(moonpit.managed(client, { image = image }))
  local process <close> = assert(box:spawn("stty raw -echo; echo ready; exec cat", { tty = true }))
  assert(process:expect("ready"))
  assert(process:read { wait = 0.1 })
  local samples = {}
  for index = 1, KEYS do
    samples[index] = measure.time(function()
      assert(process:write("x"))
      assert(assert(process:read { wait = 10 }).raw == "x")
    end)
  end
  local median = measure.percentile(samples, 0.5)
  measure.heading("A terminal")
  measure.report("keystroke to a program's echo (median)", measure.duration(median), "under 1 ms", median < TARGET)
  measure.report("  99th percentile", measure.duration(measure.percentile(samples, 0.99)))
end
