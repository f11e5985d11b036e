-- Host material for manifests and mounts.
local support = require "tests.support"

local workspaces = {}

local GIT = "export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@example.invalid}"

--- Runs a script in a host folder, and returns its output.
function workspaces.run(folder, script)
  local whole = ("set -e; umask 022; cd %s; %s; %s"):format(support.quote(folder), GIT, script)
  local output, code = support.shell("bash -c " .. support.quote(whole))
  assert(code == 0, output)
  return output
end

--- A scratch folder in which the script has run, for a `<close>` variable.
function workspaces.folder(script)
  local folder = support.scratch()
  folder.output = workspaces.run(folder.path, script)
  return folder
end

--- One line for each entry below a sandbox folder, in find's `format`.
function workspaces.listing(box, folder, format)
  return box:execute(("find %s -mindepth 1 -printf '%%P %s\\n' | LC_ALL=C sort"):format(folder, format)).output
end

return workspaces
