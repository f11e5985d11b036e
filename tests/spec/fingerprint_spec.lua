local canonical = require "moonpit.spec.canonical"
local defaults = require "moonpit.policy.defaults"
local fingerprint = require "moonpit.policy.fingerprint"
local moonpit = require "moonpit"

local function resolved(fields)
  return moonpit.spec(defaults(), fields)
end

local function hash(fields)
  return fingerprint(nil, { spec = resolved(fields) })
end

-- As agent-container-sandbox 0.1.1 computes them.
local VECTORS = {
  { "2a4ca3052df99b0d146029354fca67fd649750caec733c50ef418bd494722515", { image = "python:3.13-slim" } },
  {
    "2a4ca3052df99b0d146029354fca67fd649750caec733c50ef418bd494722515",
    { image = "python:3.13-slim", name = "named", cpus = 2 },
  },
  {
    "00587d6768d14cf9e773d4784f094e90cd0432dfb13b823539748dbd83a52a0b",
    { image = "a", cpus = 0.1, mem_limit = "512m", cap_add = { "SETUID", "CHOWN" } },
  },
  {
    "51f3e678865e23bee8e8f54f23e975f982aa217acc87bb535a46ce9a8460715d",
    {
      image = "a",
      cpus = false,
      mem_limit = false,
      network_mode = false,
      pids_limit = false,
      no_new_privileges = false,
      cap_drop_all = false,
    },
  },
  {
    "fe46aeeafdab5693102756c9b0d0989518c0ec34662aca5eeecb8a800226b54b",
    {
      image = "reg.test:5000/team/app:1",
      working_dir = "/srv/é",
      volumes = { ["/data"] = { mode = "ro", bind = "/in" } },
      labels = { b = 'line\n"q"\\', B = "🌙", a = "" },
    },
  },
}

describe("a fingerprint", function()
  for index, vector in ipairs(VECTORS) do
    it("matches the Python package's, vector " .. index, function()
      assert.equal(vector[1], hash(vector[2]))
    end)
  end

  it("hashes canonical JSON, with cpus as a float unless asked", function()
    local expected = '{"cap_add":[],"cap_drop_all":true,"cpus":%s,"image":"a","labels":{},"max_lifetime_seconds":3600,'
      .. '"mem_limit":"2g","network_mode":"none","no_new_privileges":true,"pids_limit":512,"volumes":{},'
      .. '"working_dir":"/workspace"}'
    assert.equal(expected:format("2.0"), canonical.text(resolved { image = "a" }))
    assert.equal(expected:format("2"), canonical.text(resolved { image = "a" }, true))
    assert.equal(expected:format("1.5"), canonical.text(resolved { image = "a", cpus = 1.5 }, true))
    assert.equal(expected:format("null"), canonical.text(resolved { image = "a", cpus = false }, true))
  end)

  it("ignores the name, pull, unset later fields and how a number is spelled", function()
    local same = { image = "a", name = "x1", pull = "always", env = {}, read_only = false, pids_limit = 512.0 }
    assert.equal(hash { image = "a" }, hash(same))
  end)

  it("changes with every other field, which a mismatch can then name", function()
    local plain = resolved { image = "a" }
    for field, value in pairs {
      image = "b",
      volumes = { data = { bind = "/d" } },
      working_dir = "/w",
      max_lifetime_seconds = false,
      labels = { a = "" },
      mem_limit = "2048m",
      cpus = 1,
      network_mode = "bridge",
      pids_limit = 5,
      no_new_privileges = false,
      cap_drop_all = false,
      cap_add = { "KILL" },
      env = { A = "b" },
      user = 0,
      read_only = true,
      tmpfs = { "/t" },
      runtime = "runc",
      seccomp = "builtin",
      devices = { "/dev/null" },
      gpus = 1,
      shm_size = "1m",
    } do
      local changed = moonpit.spec(plain, { [field] = value })
      assert.not_equal(hash(plain), hash(changed), field)
      assert.same({ field }, canonical.differences(canonical.summary(plain), canonical.summary(changed)))
    end
  end)
end)
