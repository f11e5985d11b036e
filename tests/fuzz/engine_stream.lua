-- The answer to an upgrade, and the frames after it: how the bytes are cut must not matter.
local Link = require "moonpit.docker.link"
local upgrade = require "moonpit.net.upgrade"

local function demultiplex(bytes, step)
  local socket, outputs, endings = {}, { [false] = "", [true] = "" }, {}
  function socket.listen(_, listener)
    socket.listener = listener
  end
  function socket.is_open()
    return not socket.closed
  end
  function socket.close()
    socket.closed = true
  end
  Link.new(socket, ""):listen {
    on_output = function(piece, is_stderr)
      outputs[is_stderr] = outputs[is_stderr] .. piece
    end,
    on_end = function(problem)
      table.insert(endings, problem or "clean")
    end,
  }
  for at = 1, #bytes, step do
    if not socket.closed then socket.listener.on_data(bytes:sub(at, at + step - 1)) end
  end
  if not socket.closed then socket.listener.on_end() end
  assert(#endings == 1, "it must end once")
  return ("%q %q %s"):format(outputs[false], outputs[true], endings[1])
end

return {
  seeds = {
    "HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\n\1\0\0\0\0\0\0\3out\2\0\0\0\0\0\0\0\2\0\0\0\0\0\0\3err",
    "HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\n{}",
    "HTTP/1.1 409 Conflict\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n",
  },
  run = function(bytes)
    local response, early =
      upgrade.parse_response(bytes, true), upgrade.parse_response(bytes:sub(1, #bytes // 2), false)
    assert(response or bytes == "", "no verdict at the end")
    assert(not early or early.status == response.status or early.status == 0, "the status changed")
    local frames = response and response.body or ""
    local whole = demultiplex(frames, #frames + 1)
    assert(whole == demultiplex(frames, 1) and whole == demultiplex(frames, 11), "the cut matters")
  end,
}
