local Screen = require "moonpit.process.screen"

return {
  seeds = { "\27[1;31mred\27[0m\r\n10%\r\27[K20%\b\27]0;t\7\27[3D\27[2P" },
  run = function(bytes)
    local screen, half = Screen.new(), #bytes // 2
    local clean = screen:feed(bytes:sub(1, half)) .. screen:feed(bytes:sub(half + 1))
    assert(not clean:find("[\0-\8\11-\31\127]"), "a control character came through")
  end,
}
