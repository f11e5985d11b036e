-- get_or_create replaces a container of moonpit's that no longer fits its spec. Its files are lost.
--
--   reasons   which mismatches to replace; by default different_spec, drifted, image_changed and no_fingerprint
local check = require "moonpit.base.check"
local errors = require "moonpit.errors"
local tables = require "moonpit.base.tables"

local REASONS = { "different_spec", "drifted", "image_changed", "no_fingerprint" }
local OPTIONS = { reasons = check.list_of(check.one_of(table.unpack(REASONS))) }

---@param options { reasons: string[]? }?
---@return table<string, moonpit.Hook>
return function(options)
  local reasons = check.options(options, OPTIONS, "replace_on_mismatch option").reasons or REASONS
  return {
    reuse = function(proceed, request)
      local verdict, err = proceed(request)
      local mismatched = errors.is(err, "SpecMismatchError") and tables.contains(reasons, err.reason)
      if mismatched and request.container:is_ours() then return "replace" end
      return verdict, err
    end,
  }
end
