-- What not every engine has or does. A spec names the trait, never the engine:
--
--   support.needing("trait").it(...)             is left out, and listed as pending with the reason
--   if traits.has("trait") then ... else ... end  asserts the other behaviour, which docs/compatibility.md states
local moonpit = require "moonpit"

local traits = {}

-- For each trait, the engines that lack it and why. An engine is a family, or a family and a major version.
local LACKING = {
  anonymous_volume_drivers = { podman = "Podman takes a driver and options only for a volume that has a name" },
  clamped_cpus = { podman = "Podman takes a limit above its CPU count, so there is nothing to clamp" },
  image_names_as_given = { podman = "Podman adds the registry and the tag to an image's name" },
  live_updates = {
    podman4 = "Podman 4 has no request that changes a container's limits",
    podman5 = "Podman 5 does not record a changed CPU limit",
  },
  plain_channel = { kubernetes = "a pod is reached only through the guest" },
  read_only_tmp = { podman = "Podman puts a tmpfs on /tmp, /var/tmp and /run when the root is read-only" },
  runtime_choice = { podman = "Podman's Docker API always uses the engine's default runtime" },
}

--- A backend other than Docker's is a family by its name.
local function identify()
  local client <close> = assert(moonpit.connect())
  local backend = client.backend
  if backend.name ~= "docker" then return { family = backend.name, release = backend.name } end
  local family = backend.api.is_podman and "podman" or "docker"
  return { family = family, release = family .. backend.api:get("/version").Version:match("^%d+") }
end

local engine

--- Why the engine under test lacks a trait, or nil if it has it.
function traits.why_not(name)
  local reasons = LACKING[name] or error("there is no trait called " .. name, 2)
  engine = engine or identify()
  return reasons[engine.release] or reasons[engine.family]
end

function traits.has(name)
  return not traits.why_not(name)
end

return traits
