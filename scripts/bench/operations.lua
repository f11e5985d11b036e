-- Single operations and a cold start, against one exec for each operation.
local Baseline = require "baseline"
local measure = require "measure"
local moonpit = require "moonpit"

local CONTENT = (("x"):rep(63) .. "\n"):rep(64)
local FILES, BASELINE_FILES = 1000, 10

---@param box moonpit.Sandbox
---@param baseline Baseline
local function small_files(box, baseline)
  local folder <close> = measure.scratch()
  for index = 1, FILES do
    if index <= 20 then assert(os.execute(("mkdir %s/%d"):format(folder.path, index % 20))) end
    local file <close> = assert(io.open(("%s/%d/%d.txt"):format(folder.path, index % 20, index), "w"))
    file:write(CONTENT)
  end
  local round = 0
  local ours, theirs = measure.medians(5, 1, function()
    assert(assert(box:upload(folder.path, "tree" .. round)).files == FILES)
  end, function()
    round = round + 1
    for index = 1, BASELINE_FILES do
      baseline:upload(("/workspace/tree%d/%d/%d.txt"):format(round, index % 20, index), CONTENT)
    end
  end)
  assert(box:execute("cat tree5/*/* | wc -c").output == FILES * #CONTENT .. "\n")
  measure.compare("upload 1,000 files of 4 KiB (baseline: 10 x 100)", ours, theirs * FILES / BASELINE_FILES, 500)
end

---@param client moonpit.Client
---@param image string
local function warm(client, image)
  local box <close> = assert(moonpit.managed(client, { image = image }))
  local baseline <close> = Baseline.start(client, image)
  local function compare(name, target, ours, theirs)
    local our_time, their_time = measure.medians(15, 100, ours, theirs)
    measure.compare(name, our_time, their_time, target)
  end
  compare('execute("true")', 35, function()
    assert(box:execute("true").exit_code == 0)
  end, function()
    baseline:execute("true")
  end)
  compare("write 4 KiB", 150, function()
    assert(box:write("/workspace/a.txt", CONTENT))
  end, function()
    baseline:write("/workspace/a.txt", CONTENT)
  end)
  compare("read 4 KiB", 150, function()
    assert(assert(box:read("/workspace/a.txt")).content == CONTENT)
  end, function()
    assert(#baseline:read("/workspace/a.txt") > #CONTENT)
  end)
  small_files(box, baseline)
end

---@param client moonpit.Client
---@param image string
return function(client, image)
  measure.heading("Operations (medians)")
  warm(client, image)
  local ours, theirs = measure.medians(11, 1, function()
    local began = moonpit.now()
    local box <close> = assert(moonpit.managed(client, { image = image }))
    assert(box:execute("echo up").output == "up\n")
    return moonpit.now() - began
  end, function()
    local began = moonpit.now()
    local baseline <close> = Baseline.start(client, image)
    assert(baseline:execute("echo up") == "up\n")
    return moonpit.now() - began
  end)
  measure.compare("nothing to first result", ours, theirs, 2)
end
