-- A pod's WebSocket, from the end of the handshake on: how the bytes are cut must not matter.
local Link = require "moonpit.kubernetes.link"
local demultiplex = require "tests.support.demultiplex"

return {
  seeds = {
    "\x82\1\1\x82\4\1out\x82\4\2err\x88\2\3\xE8",
    "\2\0\0\2\1a\x89\2hi\x80\1b\x82\126\0\3\1cd\x82\127\0\0\0\0\0\0\0\2\2e",
    '\x82\35\3{"status":"Failure","message":"x"}\x88\0',
    '\x82\34\3{"status":"Failure","message":""}',
  },
  run = function(bytes)
    local whole = demultiplex(Link, bytes, #bytes + 1)
    assert(whole == demultiplex(Link, bytes, 1) and whole == demultiplex(Link, bytes, 7), "the cut matters")
  end,
}
