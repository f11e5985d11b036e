-- labels: the spec's own, and those by which moonpit knows its containers.
local canonical = require "moonpit.spec.canonical"
local core = require "moonpit.core"
local json = require "moonpit.base.json"
local names = require "moonpit.spec.labels"
local outline = require "moonpit.spec.outline"
local tables = require "moonpit.base.tables"
local text = require "moonpit.base.text"

---@type moonpit.Hook
return function(_, request)
  local spec, labels = request.spec, {}
  for name, value in pairs(spec.labels or {}) do
    if not name:find("^moonpit%.") then labels[name] = value end
  end
  labels[names.CREATOR] = names.CREATOR_VALUE
  labels[names.FINGERPRINT] = request.fingerprint
  labels[names.FORMAT] = names.FORMAT_VALUE
  labels[names.NONCE] = text.hex(core.random(8)) -- so that they never equal those of a committed image
  labels[names.FIELDS] = canonical.summary(spec)
  labels[names.SPEC] = json.encode(outline.of(spec))
  labels[names.LIFETIME] = tostring(spec.max_lifetime_seconds or "none") -- left out, it would be the image's
  labels[names.SERVICE] = spec.service and json.encode(tables.copy(spec.service)) or nil
  return labels
end
