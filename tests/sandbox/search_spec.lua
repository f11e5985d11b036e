local files = require "tests.support.files"
local support = require "tests.support"

local fails, must = support.fails, support.must

local function globbed(box, pattern, options)
  return (table.concat(must(box:glob(pattern, options)).matches, " "):gsub("/workspace/", ""))
end

local function reference_grep(path, content, holds, context)
  local lines, matches = {}, {}
  for line in content:gsub("\r\n?", "\n"):gsub("[^\n]$", "%0\n"):gmatch("([^\n]*)\n") do
    table.insert(lines, { line = #lines + 1, text = line })
  end
  for number, line in ipairs(lines) do
    if holds(line.text) then
      local match = { path = path, line = number, text = line.text }
      if context > 0 then
        match.before = table.move(lines, math.max(number - context, 1), number - 1, 1, {})
        match.after = table.move(lines, number + 1, number + context, 1, {})
      end
      table.insert(matches, match)
    end
  end
  return matches
end

describe("glob", function()
  support.in_sandbox("follows its rules", {}, function(box)
    files.run(
      box,
      [[mkdir -p src/deep .git dir.py; touch a.py B.py .h.py src.py src/b.py src/c.txt src/deep/d.py .git/e.py '{x}' é.c
      ln -s a.py in.lnk; ln -s /etc/passwd out.lnk; ln -s none dangling.lnk; ln -s src linked; mkfifo pipe.py]]
    )
    for pattern, expected in pairs {
      ["*.py"] = ".git/e.py B.py a.py src.py src/b.py src/deep/d.py",
      ["/*.py"] = "B.py a.py src.py",
      ["./*.py"] = "B.py a.py src.py",
      ["**/*.py"] = "B.py a.py src.py src/b.py src/deep/d.py",
      [".*.py"] = ".h.py",
      [".git/*"] = ".git/e.py",
      ["src//*"] = "src/b.py src/c.txt",
      ["src/**"] = "src/b.py src/c.txt src/deep/d.py",
      ["src/**/"] = "src/b.py src/c.txt src/deep/d.py",
      ["src/**/b.py"] = "src/b.py",
      ["a.py/**"] = "",
      ["src/"] = "",
      ["linked/*"] = "",
      ["*.lnk"] = "in.lnk",
      ["/[!a].py"] = "B.py",
      ["/[^A-Z].py"] = "a.py",
      ["?.c"] = "é.c",
      ["{a,{b,c}}.{py,txt}"] = "a.py src/b.py src/c.txt",
      ["{x}"] = "{x}",
      ["{x*"] = "{x}",
      [("{a,b}"):rep(9) .. ("x"):rep(4000)] = "",
    } do
      assert.equal(expected, globbed(box, pattern), pattern)
    end
    assert.equal("src/b.py", globbed(box, "/*.py", { path = "src" }))
    assert.is_false(must(box:glob("*.py", { limit = 6 })).truncated)
    assert.same({ matches = { "/workspace/.git/e.py" }, truncated = true }, box:glob("*.py", { limit = 1 }))
    for _, pattern in ipairs { "", "../*", "{a,..}/b", ("{a,b}"):rep(10) } do
      fails("invalid_path", box:glob(pattern))
    end
    fails("not_a_directory", box:glob("*", { path = "a.py" }))

    files.run(box, "chmod 0 src")
    assert.is_true(must(box:glob("*.py")).truncated)
    assert.is_true(must(box:grep("x")).truncated)
    fails("permission_denied", box:glob("*", { path = "src" }))
    fails("permission_denied", box:grep("x", { path = "src" }))
  end)
end)

describe("grep", function()
  support.in_sandbox("is literal unless asked, and filters before it limits", {}, function(box)
    files.put(box, { ["a.log"] = ("hit\n"):rep(5000), ["b.txt"] = "a.c\nabc\nHIT\nhit\nÉté\n", binary = "hit\0" })
    local function lines(pattern, options)
      return files.column(must(box:grep(pattern, options)).matches, "line")
    end
    assert.same({ 1 }, lines("a.c"))
    assert.same({ 1, 2 }, lines("^a.c$", { regex = true }))
    assert.same({ 3, 4 }, lines("hIt", { ignore_case = true, path = "b.txt" }))
    assert.same({ 5 }, lines("éTÉ", { ignore_case = true }))
    assert.same({ 4 }, lines("hit", { glob = "*.txt", max_count = 1 }))
    assert.equal(5001, #lines("hit"))
    assert.is_false(must(box:grep("hit", { max_count = 5001 })).truncated)
    assert.is_true(must(box:grep("hit", { max_count = 5000 })).truncated)
    for _, pattern in ipairs { "", "a\nb", "(", "[a", "((a{200}){200}){200}" } do
      fails("invalid_pattern", box:grep(pattern, { regex = true }))
    end
    fails("not_a_file", box:grep("x", { path = "/dev/zero" }))
  end)

  support.in_sandbox("cuts a long line around the hit, and says so", {}, function(box)
    for _, before in ipairs { 0, 1500, 76000, 81915, 87375, 87380, 400000 } do
      must(box:write("f", "first\n" .. ("€"):rep(before) .. "needle" .. ("€"):rep(200000) .. "\nneedle\n"))
      for _, regex in ipairs { false, true } do
        local matches = must(box:grep("needle", { regex = regex })).matches
        assert.same({ 2, 3 }, files.column(matches, "line"))
        assert.same({ true }, files.column(matches, "cut"))
        assert.matches("needle", matches[1].text)
        assert.is_true(#matches[1].text <= 2000 and utf8.len(matches[1].text) ~= nil)
      end
    end
    local last = must(box:grep("^needle$", { regex = true, context = 2 })).matches[1]
    assert.same({ line = 1, text = "first" }, last.before[1])
    assert.same({ 2, true }, { last.before[2].line, last.before[2].cut })
  end)

  support.in_sandbox("agrees with a simple search on random files", {}, function(box)
    local random = files.random(7)
    for round = 1, 60 do
      local large = round % 20 == 0
      local pieces = { "a", "b", "A", "é", " ", "ab", "\n", "\r\n", large and ("-"):rep(70) or "-" }
      local content = random.text(pieces, large and 60000 or 0, large and 70000 or 200)
      local pattern = random.text({ "a", "b", "A", "é", " " }, large and 4 or 1, large and 4 or 3)
      local options = { context = random.pick { 0, 0, 1, 3 }, max_count = random.pick { 1, 3, 10000, 10000 } }
      options.ignore_case, options.regex = random.pick { true, false }, random.pick { true, false }
      local fold = options.ignore_case and string.lower or tostring
      pattern = options.regex and random.pick { "^" .. pattern, pattern .. "$", pattern .. "b*a" } or pattern
      local expected = reference_grep("/workspace/f", content, function(line)
        return fold(line):find(fold(pattern))
      end, options.context)
      must(box:write("f", content))
      assert.same(
        { matches = table.move(expected, 1, options.max_count, 1, {}), truncated = #expected > options.max_count },
        box:grep(pattern, options)
      )
    end
  end)
end)
