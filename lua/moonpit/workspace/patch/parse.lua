-- A patch in either format, as a list of changes. Text around it, such as a mail or a code fence, is passed over.
local Reader = require "moonpit.workspace.patch.reader"
local errors = require "moonpit.errors"
local read_envelope = require "moonpit.workspace.patch.envelope"
local unified = require "moonpit.workspace.patch.unified"

--- Passing over a line that was meant as a change would apply half a patch.
---@param reader moonpit.PatchReader
---@param after_change boolean
local function refuse_stray(reader, after_change)
  local line = reader:header()
  if line:find("^%*%*%* %a+ File:") then reader:fail('is outside a patch; put "*** Begin Patch" before it') end
  if line:find("^@@ %-%d") or after_change and line:find("^[+@-]") then
    reader:fail(
      "belongs to no hunk; put --- and +++ lines before @@, and start each line after it with a space, + or -"
    )
  end
end

---@param patch string
---@return moonpit.Change[]
return function(patch)
  local reader, changes, after_change = Reader.new(patch), {}, false
  while reader:peek() do
    local line, change = reader:header(), unified.read(reader)
    if change then
      changes[#changes + 1], after_change = change, true
    elseif line:find("^%s*%*%*%* Begin Patch$") then
      read_envelope(reader, changes)
    else
      if line == "--" or line:find("^From %x+ ") or line:find("^commit %x+") then after_change = false end
      refuse_stray(reader, after_change)
      reader:skip()
    end
  end
  if #changes == 0 then
    local message = 'the patch changes no file; give a unified diff, or "*** Begin Patch" with a file after it'
    errors.raise("SandboxError", message, { code = "invalid_patch" })
  end
  return changes
end
