-- Many small files in one call, against the engine calls that the baseline makes for each.
local archive = require "moonpit.docker.archive"
local measure = require "measure"
local moonpit = require "moonpit"

local FILES, BASELINE_FILES, ROUNDS, TARGET = 1000, 10, 3, 500
local CONTENT = ("x"):rep(4096)

---@param client moonpit.Client
---@param image string
return function(client, image)
  local box <close> = assert(moonpit.managed(client, { image = image }))
  local by_exec <close> = assert(moonpit.sandbox(box.container, { channel = "plain" }))
  local function check_and_remove(count)
    assert(tonumber(box:execute("cat many/* | wc -c; rm -r many").output) == count * #CONTENT)
  end
  local files = {}
  for index = 1, FILES do
    files[index] = { path = "many/" .. index, content = CONTENT }
  end

  local function ours()
    local seconds = measure.time(box.upload_files, box, files)
    check_and_remove(FILES)
    return seconds
  end
  local function theirs()
    local seconds = measure.time(function()
      for index = 1, BASELINE_FILES do
        by_exec:execute { "mkdir", "-p", "many" }
        by_exec:execute { "test", "-d", files[index].path }
        local tar = archive.pack { { path = tostring(index), mode = tonumber("100644", 8), content = CONTENT } }
        assert(not archive.put(client.backend.api, box.container.id, "/workspace/many", tar))
      end
    end)
    check_and_remove(BASELINE_FILES)
    return seconds * FILES / BASELINE_FILES
  end
  local our_time, their_time = measure.medians(ROUNDS, 3, ours, theirs)
  measure.heading("Small files")
  measure.compare("upload 1,000 files of 4 KiB (baseline timed on 10)", our_time, their_time, TARGET)
end
