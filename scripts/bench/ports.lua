-- An exposed port: its throughput, what it adds to a connection, and a command beside it. The client is curl.
local measure = require "measure"
local moonpit = require "moonpit"

local SIZE, CONNECTIONS = 500000000, 300
local SERVER = [[
import socket
server, block = socket.create_server(("127.0.0.1", 8000)), bytes(1000000)
while True:
    with server.accept()[0] as client:
        request = client.recv(4096)
        if not request: continue
        size = int(request.split()[1][1:].split(b"?")[0])
        client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
        for _ in range(size // len(block)): client.sendall(block)
]]
local CURL = "curl -s --noproxy '*' -o /dev/null -w '%%{time_total}\\n' '%s/%s'"

---@param output string of curl
---@return number seconds
local function median(output)
  local samples = {}
  for line in output:gmatch("[%d.]+") do
    samples[#samples + 1] = tonumber(line)
  end
  return measure.median(samples)
end

--- Runs curl on the host, and `meanwhile` again and again until it ends.
---@param url string
---@param path string
---@param meanwhile fun()?
---@return number seconds of the median transfer
local function fetch(url, path, meanwhile)
  local scratch <close> = measure.scratch()
  local times = scratch.path .. "/times"
  local _ <close> = assert(io.popen(("%s >%s.part; mv %s.part %s"):format(CURL:format(url, path), times, times, times)))
  while true do
    local file <close> = io.open(times)
    if file then return median(file:read("a")) end
    moonpit.sleep(0.01)
    if meanwhile then meanwhile() end
  end
end

---@param client moonpit.Client
---@param image string
return function(client, image)
  local service = { command = { "python3", "-c", SERVER }, ready_port = 8000 }
  local box <close> = assert(moonpit.managed(client, { image = image, service = service }))
  local url, many, samples = assert(box:expose(8000)).url, ("0?[1-%d]"):format(CONNECTIONS), {}
  local rate = SIZE / fetch(url, tostring(SIZE)) / 1e6
  local added = fetch(url, many) - median(box:execute(CURL:format("http://127.0.0.1:8000", many)).output)
  fetch(url, tostring(SIZE), function()
    samples[#samples + 1] = measure.time(box.execute, box, "true")
  end)
  measure.heading("An exposed port")
  measure.report("download of 500 MB", ("%.0f MB/s"):format(rate), "100 MB/s", rate >= 100)
  measure.report_time("added to a connection and its request (median)", added, 2)
  measure.report_time("a command beside a saturated tunnel (median)", measure.median(samples), 10)
  measure.report_time("  99th percentile", measure.percentile(samples, 0.99))
end
