-- The sample policies, and the program run with a policy.
local json = require "moonpit.base.json"
local lfs = require "lfs"
local support = require "tests.support"

local policies = { PROGRAM = support.quote(lfs.currentdir() .. "/build/moonpit") }

function policies.path(name)
  return ("%s/scripts/policies/%s.lua"):format(lfs.currentdir(), name)
end

--- The hooks of a sample policy.
function policies.load(name, options)
  return dofile(policies.path(name))(options)
end

--- Runs the program on the test image with no input. `prefix` is shell text to put before it, such as variables.
function policies.program(arguments, prefix)
  local line = "exec </dev/null; export MOONPIT_IMAGE=%s; %s %s %s"
  return support.shell(line:format(support.DEBIAN, prefix or "", policies.PROGRAM, arguments))
end

--- A hook that changes its request, or what it is given, and proceeds.
function policies.changing(change)
  return function(proceed, request)
    change(request)
    return proceed(request)
  end
end

--- A list, and an event hook that fills it.
function policies.recorder()
  local heard = {}
  return heard, policies.changing(function(event)
    table.insert(heard, event)
  end)
end

function policies.read_log(path)
  local entries = {}
  for line in support.read_file(path):gmatch("([^\n]*)\n") do
    table.insert(entries, (support.must(json.decode(line))))
  end
  return entries
end

--- The operations of the finish events, as one string.
function policies.finished(events)
  local names = {}
  for _, event in ipairs(events) do
    if event.type == "finish" then table.insert(names, event.operation) end
  end
  return table.concat(names, " ")
end

return policies
