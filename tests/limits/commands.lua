-- Limits on commands and processes.
local Inbox = require "moonpit.process.inbox"
local Scene = require "tests.limits.scene"
local Screen = require "moonpit.process.screen"
local loop = require "moonpit.loop"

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
  {
    "Output after the deadline",
    "16 MiB late, TimeoutError: the output went on",
    64,
    function(scene)
      local now, piece, late = loop.now, ("x"):rep(MIB // 8), nil
      scene:replace(loop, "now", function()
        return now() + (late and 3600 or 0) -- the first piece takes its reader an hour
      end)
      local box = scene:liar {
        RUN = function(reply)
          for _ = 1, 8 * 17 do
            reply:say("DATA", piece)
          end
          reply:finish()
        end,
      }
      local function on_output(bytes)
        late = late and late + #bytes or 0
      end
      return function()
        local err = box:execute("a", { on_output = on_output }).error
        return ("%g MiB late, %s"):format(late / MIB, err)
      end
    end,
  },
}
