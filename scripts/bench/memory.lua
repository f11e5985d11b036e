-- The most memory that the whole host process holds while 1 GiB passes through it.
local measure = require "measure"
local moonpit = require "moonpit"

local SIZE, TARGET = 1 << 30, 32

---@param name string
---@param action fun()
local function report_peak(name, action)
  measure.take_peak()
  local rate = (SIZE >> 20) / measure.time(action)
  measure.report_memory(("%s, at %.0f MiB/s"):format(name, rate), measure.take_peak(), TARGET)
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
