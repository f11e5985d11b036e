-- The most memory that the whole host process holds while 1 GiB passes through it.
local measure = require "measure"
local moonpit = require "moonpit"

local SIZE, TARGET = 1 << 30, 32

--- Linux resets the high-water mark when 5 is written to clear_refs.
---@param name string
---@param action fun()
local function report_peak(name, action)
  collectgarbage()
  assert(assert(io.open("/proc/self/clear_refs", "w")):write("5")):close()
  local seconds = measure.time(action)
  local status <close> = assert(io.open("/proc/self/status"))
  local peak = status:read("a"):match("VmHWM:%s*(%d+)") / 1024
  local title = ("%s, at %.0f MiB/s"):format(name, (SIZE >> 20) / seconds)
  measure.report(title, ("%.1f MiB"):format(peak), ("under %d MiB"):format(TARGET), peak < TARGET)
end

---@param client moonpit.Client
---@param image string
return function(client, image)
  measure.heading("Peak host memory for 1 GiB")
  local box <close> = assert(moonpit.managed(client, { image = image }))
  local folder <close> = measure.scratch()
  local flood = ("head -c %d /dev/zero"):format(SIZE)
  report_peak("output, capped", function()
    assert(box:execute(flood).total_bytes == SIZE)
  end)
  report_peak("output, streamed", function()
    local seen = 0
    box:execute(flood, {
      on_output = function(bytes)
        seen = seen + #bytes
      end,
    })
    assert(seen == SIZE)
  end)
  assert(os.execute(("%s >%s/in"):format(flood, folder.path)))
  report_peak("upload", function()
    assert(assert(box:upload(folder.path .. "/in", "big")).bytes == SIZE)
  end)
  report_peak("download", function()
    assert(assert(box:download("big", folder.path .. "/out")).bytes == SIZE)
  end)
  assert(os.execute(("cmp %s/in %s/out"):format(folder.path, folder.path)))
end
