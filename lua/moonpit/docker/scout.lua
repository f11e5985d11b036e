-- What must be known of an image before a container is made from it. Answers are kept, by image id.
local Helper = require "moonpit.docker.helper"
local errors = require "moonpit.errors"

---@class moonpit.Scout
---@field private helper moonpit.Helper
---@field private known table<string, any>
local Scout = {}
Scout.__index = Scout

---@class moonpit.Owner
---@field uid integer
---@field gid integer

--- For a `<close>` variable.
---@param api moonpit.Api
---@param image_id string
---@param memory table<string, table> lasts as long as the client
---@return moonpit.Scout
function Scout.new(api, image_id, memory)
  memory[image_id] = memory[image_id] or {}
  return setmetatable({ helper = Helper.new(api, image_id), known = memory[image_id] }, Scout)
end

---@param path string
---@return boolean
function Scout:image_has(path)
  local key = "has " .. path
  if self.known[key] == nil then self.known[key] = self.helper:has(path) end
  return self.known[key]
end

--- The third and fourth fields of the line for a name or a number.
---@private
---@param file "/etc/passwd"|"/etc/group"
---@param wanted string
---@return integer? id
---@return integer? gid
function Scout:look_up(file, wanted)
  self.known[file] = self.known[file] or self.helper:read(file)
  for line in self.known[file]:gmatch("[^\r\n]+") do
    local name, id, rest = line:match("^([^:]*):[^:]*:(%d+):(.*)")
    if name == wanted or id == wanted then return math.tointeger(id), math.tointeger(rest:match("^%d+")) end
  end
  if wanted:find("^%d+$") then return math.tointeger(wanted) end
  local message = 'the image has no "%s" in %s; give a name that it has, or numbers such as "1000:1000"'
  error(errors.SandboxError(message:format(wanted, file), { code = "unknown_user" }))
end

--- The numbers behind a user, as the engine will work them out.
---@param user string?
---@return moonpit.Owner
function Scout:owner(user)
  local name, group = (user or ""):match("^([^:]*):?(.*)$")
  local uid, gid = math.tointeger(name), math.tointeger(group)
  if (name == "" or name == "root" or uid == 0) and group == "" then return { uid = 0, gid = 0 } end
  local own_group
  if not uid or group == "" then
    uid, own_group = self:look_up("/etc/passwd", name)
  end
  if not gid and group ~= "" then gid = self:look_up("/etc/group", group) end
  return { uid = uid, gid = gid or own_group or 0 }
end

function Scout:__close()
  local _ <close> = self.helper
end

return Scout
