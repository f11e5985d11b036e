-- Images: their names, and having one at hand.
local Api = require "moonpit.docker.api"
local credentials = require "moonpit.docker.credentials"
local errors = require "moonpit.errors"
local host = require "moonpit.base.host"
local json = require "moonpit.base.json"
local text = require "moonpit.base.text"

local images = {}

local PULL_SILENCE = 300 -- unpacking a large layer reports nothing
local MAX_LINE = 1 << 20

--- Splits a reference. A digest wins over a tag, and with neither it is `latest`: Docker would pull every tag.
---@param reference string
---@return string repository
---@return string tag_or_digest
function images.split(reference)
  local name, digest = reference:match("^([^@]*)@(.*)$")
  name = name or reference
  local repository, tag = name:match("^(.*):([^:/]*)$")
  return repository or name, digest or tag or "latest"
end

---@param api moonpit.Api
---@param reference string
---@return table?
function images.inspect(api, reference)
  local repository, version = images.split(reference)
  local name = reference:find("@", 1, true) and repository .. "@" .. version or reference
  return api:get("/images/" .. name .. "/json")
end

---@param reference string
---@param reason string
---@param cause moonpit.Error?
---@return moonpit.Error
local function not_found(reference, reason, cause)
  local message = 'the image "%s" is not available: %s; check its name and your registry login, or build it'
  return errors.DockerImageNotFound(
    message:format(reference, reason),
    { image = reference, reason = reason, cause = cause }
  )
end

---@param value any
---@return string?
local function words(value)
  return type(value) == "string" and text.printable(value) or nil
end

--- A pull that fails half-way still answers 200, with the reason in its stream.
---@param reference string
---@param line string
---@param on_progress fun(progress: moonpit.PullProgress)
local function read_report(reference, line, on_progress)
  local report = json.decode(line)
  if type(report) ~= "table" then
    error(not_found(reference, "the engine's report broke off at " .. text.quote(line)))
  end
  local failure = type(report.errorDetail) == "table" and words(report.errorDetail.message) or words(report.error)
  if failure or report.errorDetail then error(not_found(reference, failure or "the engine gave no reason")) end
  local detail = type(report.progressDetail) == "table" and report.progressDetail or {}
  on_progress {
    image = reference,
    layer = words(report.id),
    status = words(report.status) or "",
    current = math.tointeger(detail.current),
    total = math.tointeger(detail.total),
  }
end

---@param api moonpit.Api
---@param reference string
---@param on_progress fun(progress: moonpit.PullProgress)
local function pull(api, reference, on_progress)
  local repository, version = images.split(reference)
  local rest = ""
  local function sink(bytes)
    local lines
    lines, rest = ("\n" .. rest .. bytes):match("^(.*)\n(.*)$")
    if #rest > MAX_LINE then error(not_found(reference, "the engine's report has a line of over 1 MiB")) end
    for line in lines:gmatch("[^\r\n]+") do
      read_report(reference, line, on_progress)
    end
  end
  local login = credentials.find(credentials.files(host.variable, api.is_podman), repository)
  local response = api:call("POST", "/images/create", {
    query = { fromImage = repository, tag = version },
    headers = { login and credentials.header(login) },
    sink = sink,
    timeout = PULL_SILENCE,
    allow = { [400] = true, [401] = true, [403] = true, [404] = true, [500] = true },
    repeatable = true,
  })
  if response.status >= 400 then
    error(not_found(reference, Api.reason(response), Api.refusal("the pull", response)))
  end
  sink("\n")
end

--- The engine's description of the spec's image, after a pull if the spec asks for one.
---@param api moonpit.Api
---@param spec moonpit.Spec
---@param on_progress fun(progress: moonpit.PullProgress)
---@return table
function images.ensure(api, spec, on_progress)
  local image = spec.pull ~= "always" and images.inspect(api, spec.image)
  if image then return image end
  if spec.pull == "never" then error(not_found(spec.image, 'the engine does not have it, and pull is "never"')) end
  pull(api, spec.image, on_progress)
  image = images.inspect(api, spec.image)
  if image then return image end
  error(not_found(spec.image, "the pull ended without it"))
end

return images
