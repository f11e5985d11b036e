local archive = require "moonpit.tree.archive"
local errors = require "moonpit.errors"
local mutations = require "tests.support.mutations"
local support = require "tests.support"

local function prepare(folder, script)
  local output, code = support.shell(("set -e; cd %s; mkdir src; cd src; %s"):format(folder.path, script))
  assert(code == 0, output)
  return folder.path .. "/a"
end

--- Each path's content, target or type. A folder must come just before what is in it.
local function contents(path, limits)
  local opened <close> = archive.open(path, limits)
  local found, last = {}, ""
  opened:source()(function(entry, read)
    local parent = entry.path:match("^(.*/)") or ""
    assert.equal(parent, (last .. "/"):sub(1, #parent))
    local parts = {}
    for bytes in read do
      parts[#parts + 1] = bytes
    end
    last = entry.path
    found[last] = entry.type == "file" and table.concat(parts) or entry.target and "-> " .. entry.target or entry.type
  end)
  found[""] = nil
  return found
end

describe("an archive", function()
  local TREE = "mkdir -p d/e; printf one >d/f; printf two >é; : >empty; ln -s /etc d/l; "
  for _, pack in ipairs {
    "tar cf - .",
    "tar czf - .",
    "tar cJf - .",
    "tar --zstd -H pax -cf - .",
    "zip -qry z .; cat z.zip",
  } do
    support.it("is read from " .. pack, function()
      local folder <close> = support.scratch()
      assert.same(
        { d = "directory", ["d/e"] = "directory", ["d/f"] = "one", ["d/l"] = "-> /etc", ["é"] = "two", empty = "" },
        contents(prepare(folder, TREE .. pack .. " >../a"))
      )
    end)
  end

  support.it("may be in any order, with missing parents, hard links and duplicates", function()
    local folder <close> = support.scratch()
    local path = prepare(
      folder,
      [[mkdir -p p/q r; printf 1 >p/q/a; printf 2 >r/b; printf 3 >p/c; ln r/b p/h; ln p/c r/i
        tar cf ../a --no-recursion p/q/a r/b p/c p/h r/i p; rm r/b; printf new >r/b; tar rf ../a r/b]]
    )
    local expected = { p = "directory", ["p/q"] = "directory", r = "directory", ["p/q/a"] = "1", ["r/b"] = "new" }
    expected["p/c"], expected["p/h"], expected["r/i"] = "3", "2", "3"
    assert.same(expected, contents(path))
  end)

  for name, script in pairs {
    ["/x"] = "touch x; tar cPf ../a --transform s,x,/x, x",
    ["d/../../x"] = "touch x; tar cPf ../a --transform s,x,d/../../x, x",
    ["l/x"] = "touch x; ln -s d l; tar cf ../a --transform s,x,l/x, l x",
    ["l"] = "touch x; ln -s d l; tar cf ../a --transform s,x,l/x, x l",
    ["f/x"] = "touch x f; tar cf ../a --transform s,x,f/x, f x",
    ["h"] = "touch x; ln x h; tar cPf ../a --transform s,x,/x,RS x h",
  } do
    support.it("is refused for its entry " .. name, function()
      local folder <close> = support.scratch()
      local err = support.fails("unsafe_archive", errors.attempt(archive.open, prepare(folder, script)))
      assert.equal(name, err.entry)
      assert.truthy(err.message:find(name, 1, true))
    end)
  end

  support.it("is refused when cut, corrupt, empty or something else", function()
    for _, script in ipairs {
      "seq 99999 >x; tar cf - x | head -c 9999 >../a",
      "seq 99999 >x; tar czf - x | head -c 9999 >../a",
      "echo abcdef >x; zip -q0 z x; sed s/abcdef/abcxef/ z.zip >../a",
      ": >../a",
      "seq 999 >../a",
    } do
      local folder <close> = support.scratch()
      support.fails("bad_archive", errors.attempt(archive.open, prepare(folder, script)))
    end
  end)

  support.it("counts hard links and implied folders against its limits", function()
    local folder <close> = support.scratch()
    local path = prepare(folder, "mkdir d; printf 12345 >d/x; ln d/x d/y; tar cf ../a d/x d/y")
    assert.equal("12345", contents(path, { max_bytes = 10, max_entries = 3 })["d/y"])
    support.fails("too_large", errors.attempt(archive.open, path, { max_bytes = 9 }))
    support.fails("too_large", errors.attempt(archive.open, path, { max_entries = 2 }))
  end)

  support.it("gives the same tree whatever the order of its entries", function()
    local folder <close> = support.scratch()
    local names = { "a", "a/b", "a/b/1", "a/b/2", "a/3", "a.4", "c", "c/5", "c/6" }
    local path = prepare(
      folder,
      "mkdir -p a/b c; for f in a/b/1 a/3 a.4 c/5; do echo $f >$f; done; ln a/3 c/6; ln a/3 a/b/2; tar cf ../a ."
    )
    local expected = contents(path)
    math.randomseed(7)
    for _ = 1, 25 do
      for index = #names, 2, -1 do
        local other = math.random(index)
        names[index], names[other] = names[other], names[index]
      end
      support.shell(("tar czf %s -C %s/src --no-recursion %s"):format(path, folder.path, table.concat(names, " ")))
      assert.same(expected, contents(path))
    end
  end)

  support.it("survives damage anywhere, as --mount does", function()
    for _, name in ipairs { "archive", "mount_flag" } do
      mutations.try(name, 200 * #require("tests.fuzz." .. name).seeds)
    end
  end)
end)
