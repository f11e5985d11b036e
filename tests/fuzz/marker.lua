local Marker = require "moonpit.channel.plain.marker"

return {
  seeds = { "ab\1c0\n\1" },
  run = function(bytes)
    local marker, cut = Marker.new(), bytes:byte() or 0
    local stream = bytes .. marker.word .. bytes
    local passed = marker:strip(stream:sub(1, cut)) .. marker:strip(stream:sub(cut + 1))
    assert(marker.seen and passed == bytes .. bytes, "the stream was changed")
  end,
}
