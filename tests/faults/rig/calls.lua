-- The calls that faults are aimed at, and the check that one which failed did no damage. It runs without busted too.
local moonpit = require "moonpit"

local Calls = {}
Calls.__index = Calls

local function numbered(word, count)
  local lines = {}
  for index = 1, count do
    lines[index] = ("%s %06d\n"):format(word, index)
  end
  return table.concat(lines)
end

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

local function write(path, content)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(content))
end

--- `folder` is an empty one on the host. Each file has `lines` lines of 11 bytes.
function Calls.new(box, folder, lines)
  local self = setmetatable({ box = box, folder = folder, old = numbered("old", lines) }, Calls)
  self.new, self.source, self.copy = numbered("new", lines), folder .. "/source", folder .. "/copy"
  write(self.source, self.new)
  self:reset()
  return self
end

function Calls:reset()
  write(self.copy, self.new)
  assert(self.box:write("note", self.old))
end

Calls.NAMES = { "execute", "write", "edit", "download_files", "upload", "download", "spawn" }

-- Each gives a result or `nil, err`, and changes `note` from old to new, or `copy` from new to old, or nothing.
local ACTIONS = {}

function ACTIONS:execute()
  local result = self.box:execute({ "cat" }, { stdin = self.new, max_output_size = false, timeout = self.timeout })
  if result.timed_out then return nil, moonpit.errors.TimeoutError("the command's input never came") end
  return not result.error and result.output or nil, result.error
end

function ACTIONS:write()
  return self.box:write("note", self.new)
end

function ACTIONS:edit()
  return self.box:edit("note", "old", "new", { replace_all = true })
end

function ACTIONS:download_files()
  local files, err = self.box:download_files { "note" }
  return files and files[1].content, err or files[1].error
end

function ACTIONS:upload()
  return self.box:upload(self.source, "note")
end

function ACTIONS:download()
  return self.box:download("note", self.copy)
end

function ACTIONS:spawn()
  local process, err = self.box:spawn { "tail", "-n1", "note" }
  if not process then return nil, err end
  local seen, problem = process:expect("\n", self.timeout)
  return seen and seen.output, problem
end

function Calls:make(name)
  return ACTIONS[name](self)
end

--- Once the fault is over: the sandbox must answer, each file must be whole, and a result must have been true.
function Calls:audit(name, result)
  local note, copy = assert(assert(self.box:download_files { "note" })[1].content), read(self.copy)
  assert(note == self.old or note == self.new, name .. " damaged the file in the sandbox")
  assert(copy == self.old or copy == self.new, name .. " damaged the file on the host")
  local truths = {
    execute = result == self.new,
    download_files = result == self.old,
    download = copy == self.old,
    spawn = result == self.old:sub(-11),
  }
  assert(not result or truths[name] or truths[name] == nil and note == self.new, name .. " gave a false result")
  local deadline = moonpit.now() + 20 -- the guest may not have heard yet that the call is over
  while #assert(self.box:ls(".")).entries > 1 do
    assert(moonpit.now() < deadline, name .. " left a temporary file in the sandbox")
    moonpit.sleep(0.02)
  end
  local core = require "moonpit.core"
  local folder <close>, names = assert(core.open(nil, self.folder, "folder")), {}
  while core.names(folder, names) do
  end
  assert(#names == 2, name .. " left a temporary file on the host")
  self:reset()
end

return Calls
