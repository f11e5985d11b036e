-- The script of game.c: a race. Each turn, a player's program reads its position and prints a move of 1 to 3.
local moonpit = require "moonpit"

local image = ...
local GOAL, TURN_SECONDS = 12, 5
local PROGRAMS = {
  steady = "print(2)",
  sprinter = "print(3 if int(input()) < 6 else 1)",
  cheat = "print(100)",
  stuck = "while True: pass",
}

collectgarbage("generational") -- shorter pauses while output streams

local client = assert(moonpit.connect()) -- this blocks, before the first frame
local frame = 0

---@param name string
---@param program string
local function race(name, program)
  local box <close> = assert(moonpit.managed(client, { image = image, mem_limit = "64m", cpus = 0.5 }))
  assert(box:write("player.py", program))
  local position, turns = 0, 0
  while position < GOAL do
    local result = box:execute({ "python3", "player.py" }, { stdin = position .. "\n", timeout = TURN_SECONDS })
    local move = result.output:match("^([1-3])\n$")
    if not move then return print(("%s is out: %s"):format(name, result.timed_out and "too slow" or "illegal move")) end
    position, turns = position + move, turns + 1
  end
  print(("%s finishes in %d turns, at frame %d"):format(name, turns, frame))
end

for name, program in pairs(PROGRAMS) do
  moonpit.task(race, name, program)
end

return function(this_frame)
  frame = this_frame
  local running, failed = moonpit.step(0)
  if failed then error(failed[1].error) end
  if running == 0 then print(("The race is over after %d frames"):format(frame)) end
  return running > 0
end
