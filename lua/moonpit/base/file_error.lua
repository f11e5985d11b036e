-- FileError, from a code or from an errno, worded once for the sandbox and the host.
local errors = require "moonpit.errors"
local text = require "moonpit.base.text"

local file_error = {}

local ADVICE = {
  file_not_found = "does not exist; check the path, or list its folder",
  permission_denied = "is not permitted to this user; check its owner and mode, and those of its folders",
  is_directory = "is a folder; name a file in it",
  not_a_directory = "is not a folder, or lies below something that is not; check the path",
  not_a_file = "is a pipe, socket or device; name a regular file",
  invalid_path = "is not a usable path; give one that is not empty and holds no NUL",
  already_exists = "already exists; delete it first or choose another name",
  read_only = "is on a read-only file system; write to a tmpfs or a volume",
  no_space = "does not fit: the file system is full; delete something or give it more space",
  too_large = "is too large for this call; stream it with download or upload",
  not_text = "is not text; change it with write or a command",
  conflict = "was changed by something else during the edit; read it again and retry",
}

-- Linux's numbers, which are the same on every architecture that has a guest.
local ERRNOS = {
  [1] = { "permission_denied" },
  [2] = { "file_not_found" },
  [6] = { "not_a_file" },
  [13] = { "permission_denied" },
  [16] = { "permission_denied", "is a mount point or is in use; change what is in it instead" },
  [17] = { "already_exists" },
  [18] = { "invalid_path", "cannot be renamed onto another mount; run mv, which copies" },
  [19] = { "not_a_file" },
  [20] = { "not_a_directory" },
  [21] = { "is_directory" },
  [22] = { "invalid_path", "cannot be used in this way; check the path" },
  [26] = { "permission_denied", "is a running program; stop it first" },
  [27] = { "too_large" },
  [28] = { "no_space" },
  [30] = { "read_only" },
  [36] = { "invalid_path", "is too long; keep a name to 255 bytes (251 on fuse-overlayfs), a path to 4,095" },
  [39] = { "already_exists", "meets a folder that is not empty; delete that first" },
  [40] = { "invalid_path", "is a link where none may be, or a loop of links; remove the link" },
  [122] = { "no_space" },
}

---@param code string
---@param path string
---@param advice string? what follows the path in the message
---@return moonpit.Error
function file_error.new(code, path, advice)
  return errors.FileError(text.quote(path) .. " " .. (advice or ADVICE[code]), { code = code, path = path })
end

--- An errno that says nothing about the file, such as an I/O error, gives a plain SandboxError.
---@param errno integer
---@param path string
---@return moonpit.Error
function file_error.from_errno(errno, path)
  local known = ERRNOS[errno]
  if known then return file_error.new(known[1], path, known[2]) end
  local message = "the system failed on %s with errno %d; check the disk, memory and descriptor limits, and retry"
  return errors.SandboxError(
    message:format(text.quote(path), errno),
    { code = "system_error", errno = errno, path = path }
  )
end

--- Passes on the result of a call to moonpit.core about a host path, or raises its failure.
---@generic T
---@param path string
---@param result T?
---@param _ string?
---@param errno integer?
---@return T
function file_error.on_host(path, result, _, errno)
  if errno == nil then return result end
  local err = file_error.from_errno(errno, path)
  err.message, err.on_host = "on the host, " .. err.message, true
  error(err)
end

return file_error
