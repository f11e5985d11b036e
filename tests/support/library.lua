-- libmoonpit, installed in a scratch folder, and hosts built against that copy.
local support = require "tests.support"

local Library = {}
Library.__index = Library

Library.SHARED = "$(pkg-config --cflags --libs moonpit lua5.4)"

function Library.install()
  local scratch = support.scratch()
  local self = setmetatable({ scratch = scratch, prefix = scratch.path }, Library)
  self:sh('make -s install-for-hosts PREFIX="$prefix"')
  return self
end

--- Runs a script that must succeed, with `$prefix` set and no way to this checkout's Lua files.
function Library:sh(script)
  local prelude = [[prefix=%s; export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
    export LUA_PATH_5_4=/nowhere LUA_CPATH_5_4=/nowhere; set -e; ]]
  local output, code = support.shell(prelude:format(support.quote(self.prefix)) .. script)
  assert(code == 0, ("exit %d from %s\n%s"):format(code, script, output))
  return output
end

--- Compiles a host. Returns a function that runs it with the given arguments, and the host's path.
function Library:build(source, compiler, flags)
  local program = self.prefix .. "/" .. support.unique("host")
  self:sh(("%s -Wall -Wextra -Werror %s -o %s %s"):format(compiler or "cc", source, program, flags or Library.SHARED))
  return function(...)
    local words = { program }
    for index, word in ipairs { ... } do
      words[index + 1] = support.quote(word)
    end
    return self:sh(table.concat(words, " "))
  end,
    program
end

function Library:remove()
  local _ <close> = self.scratch
end

return Library
