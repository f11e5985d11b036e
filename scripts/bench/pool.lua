-- From wanting a sandbox to its first result: out of a pool, and from a cold start.
local measure = require "measure"
local moonpit = require "moonpit"

local ROUNDS, TARGET = 9, 100

---@param client moonpit.Client
---@param image string
return function(client, image)
  local pool <close> = assert(moonpit.pool(client, { image = image }, { size = 2 }))
  local function once_full(open, ...)
    assert(pool:wait())
    return measure.first_result(open, ...)
  end
  local pooled, cold = measure.medians(ROUNDS, 1, function()
    return once_full(pool.acquire, pool)
  end, function()
    return once_full(moonpit.managed, client, { image = image })
  end)
  measure.heading("A pool, against a cold start")
  measure.compare("acquire to first result", pooled, cold, TARGET)
end
