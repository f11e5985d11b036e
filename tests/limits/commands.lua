-- Limits on commands and processes.
local Inbox = require "moonpit.process.inbox"
local Scene = require "tests.limits.scene"
local Screen = require "moonpit.process.screen"

local MIB, method, many = Scene.MIB, Scene.method, Scene.many

local function screen_after(bytes)
  local screen = Screen.new()
  screen:feed(bytes)
  return ("columns: %d, held: %d."):format(#screen.cells, #screen.held)
end

local function dropped(bytes)
  local inbox = Inbox.new(false)
  inbox:add({ consumed = 0, total = #bytes }, bytes)
  return ("%d dropped"):format(inbox.dropped)
end

return {
  {
    "A command with its environment",
    "too_large: the request is over 16 MiB",
    128,
    method("execute", many("x", 17 * MIB)),
  },
  { "A terminal's rows or columns", "to 10000", 1, method("spawn", "a", { tty = true, rows = 10001 }) },
  {
    "A process's unread output",
    "7 dropped",
    8,
    function()
      return dropped, ("x"):rep(MIB + 7)
    end,
  },
  {
    "A process's command, in a list",
    "256 bytes",
    1,
    function(scene)
      local box = scene:liar()
      return function()
        return #box:spawn(("x"):rep(257)).command .. " bytes"
      end
    end,
  },
  {
    "A line of a terminal's text",
    "columns: 7,",
    2,
    function()
      return screen_after, ("x"):rep(4096 + 7)
    end,
  },
  {
    "An unfinished escape sequence",
    "held: 4096.",
    2,
    function()
      return screen_after, "\27]" .. ("x"):rep(MIB)
    end,
  },
}
