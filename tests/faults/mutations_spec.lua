-- The properties that these fuzz targets state, on their seeds with a few bytes changed.
local mutations = require "tests.support.mutations"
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
      mutations.try(name, 150)
    end)
  end
end)
