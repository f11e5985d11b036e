-- The user's terminal, joined to a process on a terminal in the sandbox.
local console = require "moonpit.cli.console"
local host = require "moonpit.base.host"
local loop = require "moonpit.loop"
local moonpit = require "moonpit"
local signals = require "moonpit.cli.signals"
local stdin = require "moonpit.cli.stdin"
local tables = require "moonpit.base.tables"
local terminal = require "moonpit.terminal"

local must = console.must

local BEST_SHELL = { "sh", "-c", "command -v bash >/dev/null && exec bash; exec sh" }
-- What a program that was cut off may have left on: another screen, a hidden cursor, colours, mouse and paste modes.
local RESET = "\27[?1049l\27[?25h\27[0m\27[?1000l\27[?1002l\27[?1006l\27[?2004l\27[?1l\27>"

---@param process moonpit.Process
local function pass_keys(process)
  local key = {}
  while true do
    local bytes = stdin.read(key)
    if not bytes then break end
    if bytes == "" then
      loop.wait(key, math.huge)
    elseif not process:write(bytes) then
      return
    end
  end
  process:close_stdin()
end

---@param process moonpit.Process
local function pass_size(process)
  local key, before, resized = {}, signals.on_resize, false
  local _ <close> = tables.guard(function()
    signals.on_resize = before
  end)
  function signals.on_resize()
    resized = true
    loop.notify(key)
  end
  while resized or loop.wait(key, math.huge) do
    resized = false
    local cols, rows = terminal.size(1)
    process:resize(rows or 24, cols or 80)
  end
end

--- Runs a command, or the image's best shell, until it ends. The terminal is restored however that happens.
---@param box moonpit.Sandbox
---@param command string[]?
---@param cwd string?
---@return integer exit_code
return function(box, command, cwd)
  local cols, rows = terminal.size(1)
  if not (cols and terminal.size(0)) then
    error("a shell needs a terminal; use exec, or ! in the REPL, with a pipe", 0)
  end
  local settings = { tty = true, rows = rows, cols = cols, cwd = cwd, env = { TERM = host.variable("TERM") } }
  local process, reading = must(box:spawn(command or BEST_SHELL, settings)), nil
  local _ <close> = tables.guard(function()
    local ended = reading and reading.exit_code
    if not ended or reading and reading.signal then console.write(RESET, "\r\n") end
    terminal.raw(false)
    if not ended then process:kill() end
  end)
  terminal.raw(true)
  local _keys <close> = moonpit.task(pass_keys, process)
  local _size <close> = moonpit.task(pass_size, process)
  repeat
    reading = must(process:read { wait = 3600 })
    console.write(reading.raw ~= "" and reading.raw or reading.output:gsub("\n", "\r\n")) -- else why it never started
  until reading.exit_code
  return reading.exit_code
end
