-- A pod's WebSocket, from the end of the handshake on: how the bytes are cut must not matter.
local Link = require "moonpit.kubernetes.link"

local function demultiplex(bytes, step)
  local socket, outputs, endings, pongs = {}, { [false] = "", [true] = "" }, {}, 0
  function socket.listen(_, listener)
    socket.listener = listener
  end
  function socket.is_open()
    return not socket.closed
  end
  socket.has_room = socket.is_open
  function socket.send()
    pongs = pongs + 1
  end
  function socket.close()
    socket.closed = true
  end
  Link.new(socket, ""):listen {
    on_output = function(piece, is_stderr)
      assert(piece ~= "" and not endings[1], "output that is empty, or after the end")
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
  return ("%q %q %s %d"):format(outputs[false], outputs[true], endings[1], pongs)
end

return {
  demultiplex = demultiplex,
  seeds = {
    "\x82\1\1\x82\4\1out\x82\4\2err\x88\2\3\xE8",
    "\2\0\0\2\1a\x89\2hi\x80\1b\x82\126\0\3\1cd\x82\127\0\0\0\0\0\0\0\2\2e",
    '\x82\35\3{"status":"Failure","message":"x"}\x88\0',
  },
  run = function(bytes)
    local whole = demultiplex(bytes, #bytes + 1)
    assert(whole == demultiplex(bytes, 1) and whole == demultiplex(bytes, 7), "the cut matters")
  end,
}
