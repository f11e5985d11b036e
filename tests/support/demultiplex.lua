-- Feeds bytes to a link over a pretended socket, `step` at a time. The text returned is all that came of it: the
-- output, the errors, how it ended, and how often it sent something back.
return function(Link, bytes, step)
  local socket, outputs, endings, replies = {}, { [false] = "", [true] = "" }, {}, 0
  function socket.listen(_, listener)
    socket.listener = listener
  end
  function socket.is_open()
    return not socket.closed
  end
  socket.has_room = socket.is_open
  function socket.send()
    replies = replies + 1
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
  return ("%q %q %s %d"):format(outputs[false], outputs[true], endings[1], replies)
end
