local words = require "moonpit.cli.repl.words"

return {
  seeds = { [[put "a b" c\ d 'e"f' "g\"h"]], "'open" },
  run = function(bytes)
    for _, word in ipairs((words.split(bytes))) do
      local again, _, quote = words.split(words.escape(word))
      assert(not quote and (again[1] or "") == word and #again <= 1, "a word changed when it was escaped")
    end
  end,
}
