-- From wanting a sandbox to its first result: out of a pool, and from a cold start.
local measure = require "measure"
local moonpit = require "moonpit"

local ROUNDS, TARGET = 9, 100

---@param open fun(): moonpit.Sandbox?, moonpit.Error?
---@return number seconds
local function first_result(open)
  local began = moonpit.now()
  local box <close> = assert(open())
  assert(box:execute("true").exit_code == 0)
  return moonpit.now() - began
end

---@param client moonpit.Client
---@param image string
return function(client, image)
  local pool <close> = assert(moonpit.pool(client, { image = image }, { size = 2 }))
  local function timed(open)
    return function()
      assert(pool:wait())
      return first_result(open)
    end
  end
  local function acquire()
    return pool:acquire()
  end
  local function start()
    return moonpit.managed(client, { image = image })
  end
  local pooled, cold = measure.medians(ROUNDS, 1, timed(acquire), timed(start))
  measure.heading("A pool, against a cold start")
  measure.compare("acquire to first result", pooled, cold, TARGET)
end
