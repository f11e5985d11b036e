-- Compares a workspace with an open snapshot, and makes it equal.
local Plan = require "moonpit.workspace.plan"
local Snapshot = require "moonpit.workspace.snapshot"
local file_error = require "moonpit.base.file_error"
local paths = require "moonpit.base.paths"
local scope = require "moonpit.workspace.scope"
local tables = require "moonpit.base.tables"
local tree = require "moonpit.tree"

local restore = {}

--- Paths from the working directory, as the workspace differs from the snapshot.
---@class moonpit.Differences
---@field added string[]
---@field changed string[] in type, content, target or mode
---@field removed string[]
---@field skipped { path: string, reason: string }[] what could not be compared or made equal
---@field written integer? files and links that a restore wrote

---@class moonpit.Comparison
---@field place moonpit.Scope
---@field wanted table<string, moonpit.Entry>
---@field order string[] its paths, each folder before what is in it
---@field spared table<string, true> paths that are left alone, beside the scope's
---@field skipped { path: string, reason: string }[]
---@field largest integer
---@field max_entries integer

local OWNER_ALL, ROOT_MODE, MAX_PATH = tonumber("700", 8), tonumber("755", 8), 4095

local function nothing() end

--- Takes the snapshot's entries past the policy, without their content.
---@param context moonpit.Context
---@param root string
---@param snapshot moonpit.Snapshot
---@param options moonpit.SnapshotOptions
---@return moonpit.Comparison
local function prepare(context, root, snapshot, options)
  local place, archive = scope.of(context, root, options), snapshot.archive
  local wanted, order, spared = {}, {}, {}
  local settings = scope.settings(context, "upload", archive.path, options)
  settings.excluded, settings.max_entries = tables.copy(place.exclude), math.maxinteger -- the archive has been counted
  function settings.on_skip(path)
    spared[path] = true
  end
  local sink = { leave = nothing, finish = nothing }
  function sink.add(_, entry)
    if #root + #entry.path >= MAX_PATH then error(file_error.from_errno(36, paths.join(root, entry.path))) end
    entry.digest = archive.entries[entry.path].digest
    wanted[entry.path], order[#order + 1] = entry, entry.path
  end
  local result = tree.copy(function(visit)
    archive:source()(function(entry, read)
      if place.omitted[entry.path] then entry.problem = "a mount or an ephemeral entry here" end
      visit(entry, read)
    end)
  end, sink, settings)
  if not wanted[""] then error(file_error.new("permission_denied", root, "was skipped by the policy's entry hook")) end

  tables.append(place.exclude, snapshot.record.exclude)
  for _, path in ipairs(snapshot.record.omitted) do
    place.omitted[path] = true
  end
  for _, path in ipairs(snapshot.record.skipped) do
    spared[path] = true
  end
  local comparison = { place = place, wanted = wanted, order = order, spared = spared, skipped = result.skipped }
  comparison.largest, comparison.max_entries = snapshot.largest, Snapshot.limits(options).max_entries
  return comparison
end

---@param comparison moonpit.Comparison
---@return moonpit.Plan
local function survey(comparison)
  local place, seen, passed_over = comparison.place, 0, nil
  local root = place.channel:stat(place.root, true)
  root.path, comparison.wanted[""].mode = "", root.mode -- the working directory keeps its mode
  local plan = Plan.new(comparison.wanted, root)
  place.channel:survey(place.root, scope.patterns(place), comparison.largest, function(live)
    seen = seen + 1
    if seen - #comparison.order > comparison.max_entries then
      error(file_error.new("too_large", place.root, "has gained over max_entries; raise that, or delete some"))
    end
    if passed_over and paths.within(live.path, passed_over) then return end
    passed_over = (live.excluded or comparison.spared[live.path]) and live.path or nil
    if passed_over then return plan:leave_alone(live.path) end
    plan:compare(live)
  end)
  return plan
end

--- A command may have shut folders against their own user. Each round opens those that the last one met.
---@param comparison moonpit.Comparison
---@param sink moonpit.GuestSink
---@return moonpit.Plan
local function survey_opening_folders(comparison, sink)
  local tried, plan = {}, survey(comparison)
  for _ = 1, tree.MAX_DEPTH do
    local opened = false
    for _, folder in ipairs(plan.unreadable) do
      if not tried[folder.path] then sink:set_attributes(folder, folder.mode | OWNER_ALL) end
      opened, tried[folder.path] = opened or not tried[folder.path], true
    end
    if not opened then break end
    sink:finish()
    plan = survey(comparison)
  end
  for _, folder in ipairs(plan.unreadable) do
    local advice = "cannot be listed (%s); exclude it, or restore as its owner"
    if folder.problem then
      error(file_error.new("permission_denied", paths.join(sink.root, folder.path), advice:format(folder.problem)))
    end
  end
  return plan
end

---@param context moonpit.Context
---@param root string
---@param snapshot moonpit.Snapshot
---@param options moonpit.SnapshotOptions
---@return moonpit.Differences
function restore.compare(context, root, snapshot, options)
  local comparison = prepare(context, root, snapshot, options)
  local plan = survey(comparison)
  for _, folder in ipairs(plan.unreadable) do
    if folder.problem then table.insert(comparison.skipped, { path = folder.path, reason = folder.problem }) end
  end
  return tables.merge(plan:differences(comparison.order), { skipped = comparison.skipped })
end

---@param context moonpit.Context
---@param root string
---@param snapshot moonpit.Snapshot
---@param options moonpit.SnapshotOptions
---@return moonpit.Differences
function restore.apply(context, root, snapshot, options)
  context:channel(options):mkdir(root, ROOT_MODE)
  local comparison = prepare(context, root, snapshot, options)
  local sink <close> = comparison.place.channel:sink(root)
  local plan = survey_opening_folders(comparison, sink)
  local written = plan:carry_out(sink, snapshot.archive:source(), comparison.order, function(entry)
    table.insert(comparison.skipped, { path = entry.path, reason = "its mode cannot be set by this user" })
  end)
  context.last_snapshot = snapshot.reference
  return tables.merge(plan:differences(comparison.order), { skipped = comparison.skipped, written = written })
end

return restore
