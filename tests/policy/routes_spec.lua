-- No way into moonpit skips a hook.
local lfs = require "lfs"
local owned = require "tests.support.owned"
local policies = require "tests.support.policies"
local support = require "tests.support"

local program = policies.program

local TRACING = [[
local hooks = {}
for name in ("defaults admit fingerprint labels create reuse lifeline open command path entry cleanup error event")
  :gmatch("%S+") do
  hooks[name] = function(proceed, request)
    io.stderr:write("<", name, ">")
    return proceed(request)
  end
end
return hooks
]]
local REFUSING = "local function no()\n  return nil, 'refused by NAME'\nend\nreturn { admit = no, open = no }\n"
local CREATING = "admit create defaults event fingerprint labels "
local SCRIPT = [[
local moonpit = require "moonpit"
local client <close> = assert(moonpit.connect { policy = {} })
local box <close> = assert(moonpit.managed(client, { image = os.getenv("MOONPIT_IMAGE") }))
box:execute("true")
box:read("missing")
box:upload("job.lua", "f")
]]

--- For a `<close>` variable: a folder with a script, a policy as p.lua, and the same where XDG_CONFIG_HOME finds it.
local function folder_with(source)
  local scratch = support.scratch()
  support.must(lfs.mkdir(scratch.path .. "/moonpit"))
  for name, content in pairs { ["p.lua"] = source, ["moonpit/policy.lua"] = source, ["job.lua"] = SCRIPT } do
    support.write_file(scratch.path .. "/" .. name, (content:gsub("NAME", name)))
  end
  scratch.cd = ("cd %s; "):format(scratch.path)
  return scratch
end

describe("the program's policy", function()
  for way, setting in pairs {
    ["--policy"] = { flag = "--policy p.lua", variable = "" },
    MOONPIT_POLICY = { flag = "", variable = "MOONPIT_POLICY=p.lua" },
    ["the XDG file"] = { flag = "", variable = "XDG_CONFIG_HOME=$PWD" },
  } do
    support.it("is asked on every route when it comes from " .. way, function()
      local folder <close> = folder_with(TRACING)
      local client <close> = support.connect()
      local own <close> = owned.name(client)
      local managed = CREATING .. "lifeline open cleanup command "
      for _, route in ipairs {
        { "run FLAG job.lua", managed .. "path entry error" },
        { "exec FLAG true", managed },
        { "FLAG", managed .. "path entry", input = [[printf '%s\n' '!true' ':put job.lua' |]] },
        { "up FLAG --name BOX", CREATING .. "error" },
        { "exec FLAG --name BOX --pull missing true", "admit defaults fingerprint reuse open command event" },
        { "cp FLAG job.lua BOX:f", "open path entry event" },
        { "cp FLAG BOX:f back", "open path entry event" },
        { "rm FLAG BOX", "event" },
      } do
        local arguments = route[1]:gsub("%u+", { FLAG = setting.flag, BOX = own.name })
        local output, code = program(arguments, ("%s %s %s"):format(folder.cd, route.input or "", setting.variable))
        assert.equal(0, code, output)
        for name in route[2]:gmatch("%S+") do
          assert(output:find("<" .. name .. ">"), ("%s skipped %s"):format(arguments, name))
        end
      end
    end)
  end

  support.it("comes from the flag, else the variable, else the XDG file", function()
    local folder <close> = folder_with(REFUSING)
    support.write_file(folder.path .. "/flag.lua", (REFUSING:gsub("NAME", "flag")))
    local xdg = folder.cd .. "XDG_CONFIG_HOME=$PWD"
    assert.same({ "moonpit: refused by moonpit/policy.lua\n", 125 }, { program("exec true", xdg) })
    assert.matches("by p.lua", (program("exec true", xdg .. " MOONPIT_POLICY=p.lua")))
    assert.matches("by flag", (program("exec --policy flag.lua true", xdg .. " MOONPIT_POLICY=p.lua")))
    assert.equal(125, (select(2, program("exec true", xdg .. " MOONPIT_POLICY=missing.lua"))))
  end)

  support.it("never comes from the current directory", function()
    local folder <close> = folder_with(REFUSING)
    local planted = "mkdir .config; cp -r moonpit .config; cp p.lua policy.lua; cp p.lua .moonpit.lua; "
      .. "mkdir moonpit/policy; echo 'error(1)' | tee moonpit/policy/admit.lua >moonpit/events.lua; "
    assert.same({ "", 0 }, { program("exec true", folder.cd .. planted .. "XDG_CONFIG_HOME=. HOME=.") })
  end)

  support.it("may be saved with a byte-order mark and CRLF", function()
    local folder <close> = folder_with("\xEF\xBB\xBF" .. REFUSING:gsub("\n", "\r\n"))
    assert.same({ "moonpit: refused by p.lua\n", 125 }, { program("exec --policy p.lua true", folder.cd) })
  end)
end)
