-- This cuts a node off, so it runs last and alone, and only on a private cluster.
local cluster = require "tests.kubernetes.live.cluster"
local commands = require "tests.support.commands"
local moonpit = require "moonpit"
local support = require "tests.support"
local tables = require "moonpit.base.tables"

local must, fails, output = support.must, support.fails, commands.output

local COUNT, LOST = 30, "node2"
local declare = os.getenv("TEST_CLUSTER") and support.it or pending

local function for_each(count, action)
  local tasks = {}
  for index = 1, count do
    tasks[index] = moonpit.task(action, index)
  end
  return must(moonpit.wait_all(tasks))
end

local function node_of(box)
  return box.container.state.details.spec.nodeName
end

declare("30 sandboxes spread over two nodes, and those of a lost one resume on the other", function()
  local space <close> = cluster.namespace()
  local folder <close> = support.scratch()
  local client <close> = space:connect()
  local provisioner, states = moonpit.provisioner(client), {}
  local boxes = for_each(COUNT, function(index)
    local box = must(moonpit.sandbox(must(provisioner:provision(cluster.SPEC))))
    output(box, ("echo %d >note"):format(index))
    must(box:snapshot(("%s/%d.tar"):format(folder.path, index)))
    states[index] = must(box:state())
    output(box, "echo newer >>note")
    return box
  end)
  local lost = {}
  for _, box in ipairs(boxes) do
    lost[#lost + 1] = node_of(box) == LOST and box or nil
  end
  assert(#lost >= 2 and #lost <= COUNT - 2, ("%d of them are on %s"):format(#lost, LOST))
  local busy <close> = cluster.keep_busy(lost[1])
  local spared <close> = must(moonpit.managed(
    space:connect(cluster.adjusting(function(pod)
      pod.spec.nodeName = "node1"
    end)),
    cluster.SPEC
  ))
  local quiet <close> = cluster.keep_busy(spared)

  assert.same({ "", 0 }, { support.shell("scripts/cluster.sh cut " .. LOST) })
  local _ <close> = tables.guard(function()
    support.shell("scripts/cluster.sh mend " .. LOST)
  end)
  local reading <close> = moonpit.task(function()
    return select(2, lost[2]:read("note"))
  end)
  assert.matches(LOST, fails("node_lost", nil, busy:wait(120).error).message)
  fails("node_lost", nil, reading:wait(120))
  assert.equal("running", quiet.status) -- as silent, for as long, on a node that is well
  for_each(#lost, function(index)
    support.eventually(function()
      return must(lost[index].container:reload()).status == "lost" or moonpit.sleep(0.5) and false
    end)
  end)

  for_each(COUNT, function(index)
    local box <close> = must(moonpit.resume(client, states[index]))
    local expected = node_of(boxes[index]) == LOST and { "restored", index .. "\n" }
      or { "running", index .. "\nnewer\n" }
    assert.same(expected, { box.resumed, output(box, "cat note") })
    assert.equal("node1", node_of(box))
  end)
  assert.equal(COUNT + 1, #must(provisioner:list()))
end)
