-- A pod as an API server describes it, and the names, labels and quantities in one.
local errors = require "moonpit.errors"
local identity = require "moonpit.kubernetes.identity"
local json = require "moonpit.base.json"
local quantity = require "moonpit.kubernetes.quantity"
local states = require "moonpit.kubernetes.state"

local UID = "01234567-89ab-cdef-0123-456789abcdef"

local function check_names(words)
  local metadata = identity.metadata(words, { [words] = "a", b = words })
  metadata.uid = UID
  local name, labels = identity.read(metadata)
  assert(name == words and labels.b == words and (words == "b" or labels[words] == "a"), "a name or a label changed")
  local pod_name, uid = identity.split(identity.id(metadata))
  assert(pod_name == metadata.name and uid == UID, "the name is not one that a pod can have")
end

return {
  seeds = {
    assert(io.open("tests/fixtures/pod-1.json")):read("a"),
    "My_Box.2",
    "example.org/team",
    "1.5Gi",
    "12e3",
  },
  run = function(bytes)
    local state, err = errors.attempt(states.of, (json.decode(bytes)), 0)
    assert(state and type(state.name) == "string" and type(state.status) == "string" or err.code == "bad_answer")
    assert((quantity.parse(bytes) or 0) >= 0 and quantity.equal(bytes, bytes), "a quantity is negative, or not itself")
    if utf8.len(bytes) and bytes:find("^%w[^%z]*$") then check_names(bytes) end
  end,
}
