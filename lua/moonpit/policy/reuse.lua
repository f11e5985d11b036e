-- reuse: what get_or_create does with a container that has the wanted name. Identity first, then state.
local canonical = require "moonpit.spec.canonical"
local errors = require "moonpit.errors"
local names = require "moonpit.spec.labels"
local tables = require "moonpit.base.tables"

local WORDS = {
  not_created_by_library = "was not created by moonpit",
  no_fingerprint = "has no fingerprint",
  different_spec = "was created from a different spec",
  drifted = "has had its limits changed since it was created",
  image_changed = "runs an image that its tag no longer names",
}

---@param request table
---@return string? reason
---@return string[]? fields
local function mismatch(request)
  local labels = request.container.labels
  if labels[names.CREATOR] ~= names.CREATOR_VALUE or request.inherited then return "not_created_by_library" end
  if not labels[names.FINGERPRINT] then return "no_fingerprint" end
  if not tables.contains(request.fingerprints, labels[names.FINGERPRINT]) then
    local recorded = labels[names.FIELDS]
    return "different_spec", recorded and canonical.differences(recorded, canonical.summary(request.spec))
  end
  if #request.drifted > 0 then return "drifted", request.drifted end
  if request.image_changed then return "image_changed", { "image" } end
end

---@type moonpit.Hook
return function(_, request)
  local container = request.container
  local details = { name = container.name, container = container }
  details.reason, details.fields = mismatch(request)
  if details.reason then
    local which = details.fields and #details.fields > 0 and (" (%s)"):format(table.concat(details.fields, ", ")) or ""
    local message = 'the container "%s" %s%s; delete it, or use another name'
    return nil, errors.SpecMismatchError(message:format(container.name, WORDS[details.reason], which), details)
  end
  if container.status == "running" then return "reuse" end
  details.status = container.status
  local action = container.status == "paused" and "unpause" or "start"
  local remedy = request.can_restart == false and "it cannot start again, so" or action .. " it to keep its files, or"
  local message = ('the container "%s" is %s; %s delete it'):format(container.name, container.status, remedy)
  return nil, errors.ContainerNotRunningError(message, details)
end
