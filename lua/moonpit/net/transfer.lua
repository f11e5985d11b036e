-- A libcurl transfer on the loop, for a `<close>` variable.
local core = require "moonpit.core"
local loop = require "moonpit.loop"

---@class moonpit.Transfer
---@field handle moonpit.core.Transfer?
---@field private id integer
local Transfer = {}
Transfer.__index = Transfer

---@param options moonpit.core.TransferOptions
---@return moonpit.Transfer
function Transfer.start(options)
  local self = setmetatable({}, Transfer)
  local poller = loop.poller()
  self.id = loop.register(function()
    loop.notify(self)
  end)
  self.handle = assert(core.transfer(poller, self.id, options))
  return self
end

--- Gives the handle to a new owner.
---@return moonpit.core.Transfer
function Transfer:detach()
  local handle = self.handle
  self.handle = nil
  return assert(handle)
end

function Transfer:__close()
  loop.unregister(self.id)
  if self.handle then self.handle:close() end
end

return Transfer
