-- Snapshots against `tar` through one exec, a rollback against a full restore, and how both grow.
local measure = require "measure"
local moonpit = require "moonpit"

local FILES, MANY, ROUNDS, MEMORY = 10000, 100000, 3, 64

-- Folders of 100 files, from 0.1 to 4 KiB each.
local FILL = [[
import os, sys
for n in range(int(sys.argv[1])):
    if n % 100 == 0: os.mkdir(f"d{n // 100}")
    with open(f"d{n // 100}/f{n}.txt", "wb") as file: file.write(os.urandom(50 + n * 37 % 2000).hex().encode())
]]

---@param box moonpit.Sandbox
---@param command string|string[]
---@param options table?
local function run(box, command, options)
  local result = box:execute(command, options)
  assert(result.exit_code == 0, result.output)
end

---@param box moonpit.Sandbox
---@param method string
---@param path string
---@return number
local function timed(box, method, path)
  return measure.time(function()
    assert(box[method](box, path))
  end)
end

--- Seconds for a restore that undoes a change to 10 files.
---@param box moonpit.Sandbox
---@param path string
---@return number
local function rollback(box, path)
  run(box, "for n in 0 1 2 3 4 5 6 7 8 9; do echo changed >>d$n/f$((n * 100)).txt; done")
  return measure.time(function()
    assert(assert(box:restore(path)).written == 10)
  end)
end

---@param client moonpit.Client
---@param image string
return function(client, image)
  measure.heading("Snapshots of 10,000 files, against tar in one exec")
  local folder <close> = measure.scratch()
  local ours, theirs = folder.path .. "/ours.tar", folder.path .. "/theirs.tar"
  -- The plain channel is a bare exec, whose streams no guest touches.
  local function in_fresh(channel, action, ...)
    local box <close> = assert(moonpit.managed(client, { image = image }, { channel = channel }))
    return action(box, ...)
  end
  local function untar(box)
    local file <close> = assert(io.open(theirs, "rb"))
    return measure.time(run, box, { "tar", "-xf", "-", "--no-same-owner" }, {
      stdin = function()
        return file:read(128 << 10)
      end,
    })
  end

  local box <close> = assert(moonpit.managed(client, { image = image }))
  local plain <close> = assert(moonpit.sandbox(box.container, { channel = "plain" }))
  run(box, { "python3", "-c", FILL, tostring(FILES) })
  measure.take_peak()
  local saving, tarring = measure.medians(ROUNDS, 1, function()
    return timed(box, "snapshot", ours)
  end, function()
    local file <close> = assert(io.open(theirs, "wb"))
    run(plain, { "tar", "-cf", "-", "." }, {
      on_output = function(bytes)
        file:write(bytes)
      end,
    })
  end)
  measure.compare("snapshot", saving, tarring, 0.5)
  local restoring, untarring = measure.medians(ROUNDS, 1, function()
    return in_fresh("guest", timed, "restore", ours)
  end, function()
    return in_fresh("plain", untar)
  end)
  measure.compare("restore into a new sandbox", restoring, untarring, 0.5)
  local rollbacks = {}
  for round = 1, ROUNDS do
    rollbacks[round] = rollback(box, ours)
  end
  local rolling = measure.median(rollbacks)
  measure.compare("rollback of 10 files, against a full restore", rolling, restoring, 3)
  measure.report_memory("peak host memory", measure.take_peak(), MEMORY)

  -- In a tmpfs, so that the growth is moonpit's and not the storage driver's.
  local function costs(count)
    local large <close> = assert(moonpit.managed(client, { image = image, tmpfs = { "/workspace" } }))
    run(large, { "python3", "-c", FILL, tostring(count) })
    local seconds = { snapshot = timed(large, "snapshot", ours), rollback = rollback(large, ours) }
    run(large, "rm -r d*")
    seconds.restore = timed(large, "restore", ours)
    return seconds
  end
  local few, many = costs(FILES), costs(MANY)
  for _, name in ipairs { "snapshot", "restore", "rollback" } do
    local ratio = many[name] / MANY / (few[name] / FILES)
    local title = ("%s of 100,000 (%s), cost a file"):format(name, measure.duration(many[name]))
    measure.report(title, ("%.2fx"):format(ratio), "under 1.5x", ratio < 1.5)
  end
  measure.report_memory("peak host memory for 100,000", measure.take_peak())
end
