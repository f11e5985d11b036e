-- From a keystroke to its echo, on a terminal in the sandbox.
local measure = require "measure"
local moonpit = require "moonpit"

local KEYS = 2000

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
  measure.heading("A terminal")
  measure.report_time("keystroke to a program's echo (median)", measure.median(samples), 1)
  measure.report_time("  99th percentile", measure.percentile(samples, 0.99))
end
