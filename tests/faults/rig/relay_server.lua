-- The process behind relay.lua: lua5.4 relay_server.lua FOLDER ENGINE_SOCKET
local socket = require "socket"
local unix = require "socket.unix"

local folder, engine_path = ...
local flows = {} -- each is one direction of a connection
local order, order_text, requests = {}, nil, 0

local function follow_orders()
  local file <close> = assert(io.open(folder .. "/order"))
  local text = file:read("a")
  if text == order_text then return end
  order, order_text, requests = load("return " .. text)(), text, 0
  for flow in pairs(flows) do
    flow.allowance = flow.direction == order.direction and not order.request and order.after or math.huge
    flow.stalled = false
  end
end

local function drop(flow)
  flow.from:close()
  flow.to:close()
  flows[flow], flows[flow.back] = nil, nil
end

local function accept(server)
  local host, engine = assert(server:accept()), unix.stream()
  if not engine:connect(engine_path) then return host:close(), engine:close() end
  requests = requests + 1
  local is_target = order.request == requests or order.request == "each"
  local up, down = { from = host, to = engine, direction = "up" }, { from = engine, to = host, direction = "down" }
  for flow, back in pairs { [up] = down, [down] = up } do
    flow.from:settimeout(0)
    flow.back, flow.held, flows[flow] = back, "", true
    flow.allowance = is_target and flow.direction == order.direction and order.after or math.huge
  end
end

local function receive(flow)
  local bytes, problem, partial = flow.from:receive(65536)
  flow.held, flow.ended = bytes or partial or "", problem ~= nil and problem ~= "timeout"
  flow.title = flow.title or flow.held:match("^%u+ [^ ?]*")
end

local function send(flow)
  if flow.allowance == 0 then
    print(("struck %d at %s"):format(order.serial, flow.title or flow.back.title))
    flow.stalled = true
    return order.fault == "cut" and drop(flow)
  end
  local size = math.min(#flow.held, flow.allowance, order.piece and math.random(order.piece) or math.huge)
  local sent, problem, partial = flow.to:send(flow.held, 1, size)
  sent = problem and problem ~= "timeout" and #flow.held or math.floor(sent or partial)
  flow.held, flow.allowance = flow.held:sub(sent + 1), math.max(flow.allowance - sent, 0)
  if order.piece then socket.sleep(0.0001) end -- or the reader would get the pieces joined again
end

local function pass_end(flow)
  flow.to:shutdown("send")
  flow.finished = true
  if flow.back.finished then drop(flow) end
end

local server = unix.stream()
assert(server:bind(folder .. "/relay.sock"))
assert(server:listen(64))
math.randomseed(1)
io.stdout:setvbuf("line")
print("listening")
while true do
  local readers, writers = { server }, {}
  for flow in pairs(flows) do
    if flow.held == "" and not flow.ended then table.insert(readers, flow.from) end
    if flow.held ~= "" and not flow.stalled then table.insert(writers, flow.to) end
  end
  local readable, writable = socket.select(readers, writers, 0.05)
  follow_orders()
  for flow in pairs(flows) do
    if flow.held == "" and readable[flow.from] then receive(flow) end
    if flow.held ~= "" and not flow.stalled and writable[flow.to] then send(flow) end
    if flows[flow] and flow.held == "" and flow.ended and not flow.finished then pass_end(flow) end
  end
  if readable[server] then accept(server) end
end
