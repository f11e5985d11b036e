local json = require "moonpit.base.json"
local yaml = require "moonpit.kubernetes.config.yaml"

return {
  seeds = {
    "a: &x [1, -2.5, 'it''s', \"\\u00e9\\n\", ~, true, 007]\nb: {c: *x, d: !!str 1}\n",
    "%YAML 1.1\n---\n- &m {k: v}\n- <<: [*m]\n  k: |\n    one\n    two\n- ? key\n  : >-\n    folded # no\n...\n",
    "a: &a [x, x]\r\nb: &b [*a, *a]\r\nc: [*b, *b, [[{}]]] # é\r\n",
  },
  run = function(bytes)
    local value, problem = yaml.decode(bytes)
    if problem then return assert(value == nil and not problem:find("%c"), "a bad complaint") end
    local written = json.encode(value)
    if written:find("\\ud") or #written > 1000 then return end -- JSON is YAML, but for surrogates and long keys
    assert(json.encode((yaml.decode(written))) == written, "it does not read back")
  end,
}
