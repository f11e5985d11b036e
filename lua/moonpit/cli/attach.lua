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

local DETACH = "\29" -- Ctrl-]

local attach = {}

--- Returns at the end of stdin, which is passed on only from a terminal; or with true at the key that detaches.
---@param process moonpit.Process
---@param detaches boolean
---@return true?
local function pass_keys(process, detaches)
  local key = {}
  while true do
    local bytes = stdin.read(key)
    if not bytes then break end
    if detaches and bytes:find(DETACH, 1, true) then return true end
    if bytes == "" then
      loop.wait(key, math.huge)
    elseif not process:write(bytes) then
      return nil
    end
  end
  if terminal.size(0) then process:close_stdin() end
end

---@param process moonpit.Process
local function pass_size(process)
  local key, before, resized = {}, signals.on_resize, true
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

---@param process moonpit.Process
---@return moonpit.Reading last
local function pass_output(process)
  while true do
    local reading = must(process:read { wait = 3600 })
    if reading.dropped > 0 and not process.tty then
      console.note(("[%d bytes were dropped]"):format(reading.dropped))
    end
    -- Text with no raw bytes is why a program never started.
    console.write(reading.raw == "" and reading.output:gsub("\n", "\r\n") or reading.raw or reading.output)
    if reading.exit_code then return reading end
  end
end

--- The terminal is restored however this ends.
---@param process moonpit.Process
---@param may_detach boolean
---@return integer exit_code 0 if the user detached
local function join(process, may_detach)
  local raw, last = process.tty and terminal.size(0) ~= nil and terminal.size(1) ~= nil, nil
  local _ <close> = tables.guard(function()
    if raw and (not last or last.signal) then pcall(console.write, RESET, "\r\n") end
    terminal.raw(false)
  end)
  terminal.raw(raw)
  local keys <close> = moonpit.task(pass_keys, process, raw and may_detach)
  local _size <close> = raw and moonpit.task(pass_size, process) or nil
  local output <close> = moonpit.task(pass_output, process)
  if moonpit.wait_any { output, keys } == keys and keys:wait() then return 0 end
  last = must(output:wait())
  return last.exit_code
end

--- Follows a process that goes on if the user leaves.
---@param process moonpit.Process
---@return integer exit_code
function attach.follow(process)
  return join(process, true)
end

--- Runs a command, or the image's best shell, until it ends. It is killed if this is cut short.
---@param box moonpit.Sandbox
---@param command string[]?
---@param cwd string?
---@return integer exit_code
function attach.shell(box, command, cwd)
  local cols, rows = terminal.size(1)
  if not (cols and terminal.size(0)) then
    error("a shell needs a terminal; use exec, or ! in the REPL, with a pipe", 0)
  end
  local settings = { tty = true, rows = rows, cols = cols, cwd = cwd, env = { TERM = host.variable("TERM") } }
  local process = must(box:spawn(command or BEST_SHELL, settings))
  local _ <close> = tables.guard(function()
    if not process.exit_code then process:kill() end
  end)
  return join(process, false)
end

return attach
