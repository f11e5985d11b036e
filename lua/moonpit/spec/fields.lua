-- What each field of a spec may hold.
local check = require "moonpit.base.check"
local egress = require "moonpit.spec.egress"
local mounts = require "moonpit.spec.mounts"
local ports = require "moonpit.spec.ports"
local size = require "moonpit.spec.size"

---@class moonpit.SpecFields
---@field image string
---@field name string?
---@field volumes table<string, { bind: string, mode: string? }>?
---@field working_dir string?
---@field max_lifetime_seconds integer|false|nil
---@field idle_timeout_seconds integer|false|nil
---@field labels table<string, string>?
---@field mem_limit string|integer|false|nil
---@field cpus number|false|nil
---@field network_mode string|false|nil
---@field exposed_ports (integer|moonpit.PublishedPort)[]?
---@field service moonpit.Service|boolean|nil
---@field egress moonpit.EgressFields|false|nil
---@field pids_limit integer|false|nil
---@field no_new_privileges boolean?
---@field cap_drop_all boolean?
---@field cap_add string[]?
---@field env table<string, string>?
---@field user string|integer|nil
---@field read_only boolean?
---@field tmpfs table<string, string|true>|string[]|nil
---@field mounts moonpit.Mount[]?
---@field mount_inside "nfs"|"fuse"|false|nil
---@field runtime string?
---@field seccomp string?
---@field devices string[]?
---@field gpus "all"|integer|string[]|nil
---@field shm_size string|integer|nil
---@field pull "missing"|"never"|"always"|nil

local CAPABILITIES = [[ ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE
  DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN
  NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID SYS_ADMIN SYS_BOOT SYS_CHROOT
  SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG SYSLOG WAKE_ALARM ]]
local MOUNT_OPTIONS = check.one_of(
  "ro",
  "rw",
  "z",
  "Z",
  "nocopy",
  "cached",
  "delegated",
  "consistent",
  "private",
  "rprivate",
  "shared",
  "rshared",
  "slave",
  "rslave"
)

---@param expects string
---@param pattern string
---@return moonpit.Rule
local function matching(expects, pattern)
  return check.rule(expects, function(value)
    return type(value) == "string" and value:find(pattern)
  end)
end

---@param expects string
---@param accepts fun(key: any, value: any): any
---@return moonpit.Rule
local function map(expects, accepts)
  return check.rule(expects, function(value)
    if type(value) ~= "table" then return false end
    for key, item in pairs(value) do
      if not accepts(key, item) then return false end
    end
    return true
  end)
end

---@param least integer
---@param spelled string
---@return moonpit.Rule
local function size_from(least, spelled)
  return check.rule(('a size of %s or more, in bytes or such as "512m" or "1.5G"'):format(spelled), function(value)
    return (size.parse(value) or 0) >= least
  end)
end

local NAME =
  matching("two or more letters, digits, _ . or -, starting with a letter or digit", "^[A-Za-z0-9][A-Za-z0-9_.-]+$")

---@param source any
---@param mount any
---@return boolean
local function is_volume(source, mount)
  if not (check.absolute_path.accepts(source) or NAME.accepts(source)) or type(mount) ~= "table" then return false end
  check.options(mount, { bind = check.absolute_path, mode = check.word }, "volumes field")
  for option in (mount.mode or "rw"):gmatch("[^,]+") do
    check.value(option, MOUNT_OPTIONS, "a mode in volumes")
  end
  return mount.bind ~= nil
end

---@param key any
---@param value any
---@return any
local function is_tmpfs(key, value)
  if math.type(key) == "integer" then return check.absolute_path.accepts(value) end
  return check.absolute_path.accepts(key) and (value == true or type(value) == "string" and not value:find("[\0- ]"))
end

---@type table<string, moonpit.Rule>
return {
  image = check.rule('an image reference such as "python:3.13-slim"', function(value)
    return type(value) == "string"
      and #value <= 512
      and value:find("^[A-Za-z0-9[][A-Za-z0-9_.:/@%[%]-]*$")
      and not value:find("/%.*[/:@]")
      and not value:find("[:/@.]$")
  end),
  name = check.rule("letters, digits, _ . or -, starting with a letter or digit", function(value)
    return type(value) == "string" and #value <= 250 and NAME.accepts(value .. "x")
  end),
  volumes = map('a table such as { ["/host/folder"] = { bind = "/inside", mode = "ro" } }', is_volume),
  working_dir = check.absolute_path,
  max_lifetime_seconds = check.or_false(check.integer(1, 1 << 32)),
  idle_timeout_seconds = check.or_false(check.integer(1, 1 << 32)),
  labels = map("a table of names and strings", function(name, value)
    return check.word.accepts(name) and type(value) == "string"
  end),
  mem_limit = check.or_false(size_from(6 << 20, "6 MiB")),
  cpus = check.or_false(check.rule("a number from 0.01 to 4096", function(value)
    return type(value) == "number" and value >= 0.01 and value <= 4096
  end)),
  network_mode = check.or_false(matching('a network such as "none" or "bridge"', "^[!-~]+$")),
  egress = check.or_false(egress.RULE),
  pids_limit = check.or_false(check.integer(1, 1 << 22)),
  exposed_ports = ports.EXPOSED,
  service = ports.SERVICE,
  no_new_privileges = check.boolean,
  cap_drop_all = check.boolean,
  cap_add = check.list_of(check.rule('a Linux capability such as "CHOWN"', function(value)
    local name = type(value) == "string" and value:upper():gsub("^CAP_", ""):match("^[A-Z_]+$")
    return name and CAPABILITIES:find("%s" .. name .. "%s")
  end)),
  env = check.environment,
  user = check.user,
  read_only = check.boolean,
  tmpfs = map('a list of paths, or a table such as { ["/tmp"] = "size=64m" }', is_tmpfs),
  mounts = mounts.RULE,
  mount_inside = check.or_false(check.one_of("nfs", "fuse")),
  runtime = matching('the name of a runtime, such as "runsc"', "^[!-~]+$"),
  seccomp = check.rule('"builtin", "unconfined" or the path of a profile', check.word.accepts),
  devices = check.list_of(matching('a device such as "/dev/fuse" or "/dev/a:/dev/b:rw"', "^/[!-~]+$")),
  gpus = check.rule('"all", a count or a list of device ids', function(value)
    if type(value) == "table" then return #value > 0 and check.list_of(check.word).accepts(value) end
    return value == "all" or check.integer(1).accepts(value)
  end),
  shm_size = size_from(1, "1 byte"),
  pull = check.one_of("missing", "never", "always"),
}
