-- The properties that these fuzz targets state, on their seeds with a few bytes changed.
local support = require "tests.support"

describe("a changed byte breaks no property of", function()
  for _, name in ipairs {
    "guest_answers",
    "proxy",
    "mcp",
    "serve",
    "egress_rules",
    "encoding",
    "manifest",
    "engine_answers",
    "plain_output",
    "plain_download",
    "accounts",
    "grep_pattern",
    "spec_flags",
    "paths",
    "spec",
    "engine_containers",
  } do
    support.it(name, function()
      local target = require("tests.fuzz." .. name)
      math.randomseed(7)
      for round = 1, 150 do
        local bytes = target.seeds[round % #target.seeds + 1]
        for _ = 1, math.random(0, 2) do
          local at = math.random(#bytes)
          bytes = bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
        end
        local ok, problem = pcall(target.run, bytes)
        if not ok then error(("%s, for %q"):format(problem, bytes)) end
      end
    end)
  end
end)
