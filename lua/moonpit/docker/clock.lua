-- The engine's ways to tell the time. Its clock may be far from the host's, so ages are reckoned from these alone.
local clock = {}

local MINUTE, HOUR, DAY = 60, 3600, 86400
local MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
local UNITS =
  { second = 1, minute = MINUTE, hour = HOUR, day = DAY, week = 7 * DAY, month = 30 * DAY, year = 365 * DAY }

--- RFC 3339 to Unix time, with no help from the host's time zone.
---@param stamp any
---@return integer?
function clock.from_stamp(stamp)
  local year, month, day, hour, minute, second, zone =
    tostring(stamp):match("^(%d+)-(%d+)-(%d+)T(%d+):(%d+):(%d+)[.%d]*(.*)$")
  if not year or tonumber(year) < 1970 then return nil end
  local months = (month + 9) % 12 -- since March, so that a leap day comes last
  local years = year - months // 10
  local days = years * 365 + years // 4 - years // 100 + years // 400 + (months * 153 + 2) // 5 + day - 719469
  local sign, hours, minutes = zone:match("^([+-])(%d+):(%d+)$")
  local offset = sign and (sign .. "1") * (hours * 3600 + minutes * 60) or 0
  return math.tointeger(days * 86400 + hour * 3600 + minute * 60 + second - offset)
end

--- An HTTP Date header to Unix time.
---@param header string?
---@return integer?
function clock.from_header(header)
  local day, month, year, time = (header or ""):match("^%a+, (%d%d) (%u%l%l) (%d%d%d%d) (%d%d:%d%d:%d%d) GMT$")
  local at = month and MONTHS:find(month, 1, true)
  return at and clock.from_stamp(("%s-%d-%sT%sZ"):format(year, at // 3 + 1, day, time))
end

--- The seconds that a status such as "Up 5 minutes" or "Exited (0) About an hour ago" can stand for.
---@param status any
---@return integer? least
---@return integer? most
function clock.span(status)
  local words = tostring(status):sub(1, 100):gsub("Less than a", "0"):gsub("About an?", "1")
  local digits, unit = words:match(" (%d%d?%d?%d?) (%l-)s?%f[%L]")
  local count, size = math.tointeger(digits), UNITS[unit]
  if not (count and size) then return nil, nil end
  local rounding = size >= HOUR and HOUR // 2 or 0 -- engines round to whole hours first
  return math.max(count * size - rounding, 0), (count + 1) * size - (unit == "year" and 0 or rounding)
end

return clock
