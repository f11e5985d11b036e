local json = require "moonpit.base.json"

return {
  seeds = { '{"a":[1,-2.5e-7,null,true],"b":{"c":"\\ud83c\\udf19\\n"}}', "[[],{}]", '"\xff"', "9007199254740993" },
  run = function(bytes)
    local quoted = json.encode(bytes)
    assert(not quoted:find("[^ -~]"), "not printable ASCII")
    assert(utf8.len(json.decode(quoted)), "not UTF-8")
    assert(not utf8.len(bytes) or json.decode(quoted) == bytes, "a text changed")

    local value, problem = json.decode(bytes)
    if problem then return end
    local mended = json.encode(json.decode(json.encode(value))) -- stray bytes in keys change their order once
    assert(json.encode(json.decode(mended)) == mended, "a value changed")
  end,
}
