-- Cuts a stream of length-prefixed frames, however it arrives, without copying a payload to join it.

local framing = {}

--- Returns the function to feed. Either callback may raise, after which the splitter must not be fed again.
---@param header_size integer
---@param on_header fun(header: string): integer the payload's length
---@param on_piece fun(piece: string, last: boolean)
---@return fun(bytes: string)
function framing.splitter(header_size, on_header, on_piece)
  local header, left = "", 0
  return function(bytes)
    local at, size = 1, #bytes
    while at <= size do
      if left > 0 then
        local taken = math.min(left, size - at + 1)
        left = left - taken
        on_piece(taken == size and bytes or bytes:sub(at, at + taken - 1), left == 0)
        at = at + taken
      else
        local wanted = header_size - #header
        header, at = header .. bytes:sub(at, at + wanted - 1), at + wanted
        if #header < header_size then return end
        left, header = on_header(header), ""
        if left == 0 then on_piece("", true) end
      end
    end
  end
end

return framing
