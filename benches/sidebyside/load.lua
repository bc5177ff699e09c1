-- For wrk: sends the requests of a plan, whose lines are "PATH<tab>HEADER", and prints JSON.
-- Arguments: the plan, "cycle" or "once", the milliseconds between requests, the connections.
-- With "once", wrk ends as soon as the last answer is in.

local ffi = require("ffi")
ffi.cdef([[
  struct clock_reading { long seconds, nanoseconds; };
  int clock_gettime(int clock, struct clock_reading *reading);
  int getpid(void);
  int kill(int process, int signal);
  int usleep(unsigned microseconds);
]])
local CLOCK_MONOTONIC, SIGINT = 1, 2

local function now()
  local reading = ffi.new("struct clock_reading")
  ffi.C.clock_gettime(CLOCK_MONOTONIC, reading)
  return tonumber(reading.seconds) + tonumber(reading.nanoseconds) / 1e9
end

local function read_plan(path)
  local lines = {}
  for name, value in pairs(wrk.headers) do
    lines[#lines + 1] = name .. ": " .. value .. "\r\n"
  end
  table.sort(lines)
  local common, plan = table.concat(lines), {}
  for line in io.lines(path) do
    local target, header = line:match("([^\t]*)\t(.*)")
    local own = header == "" and "" or header .. "\r\n"
    plan[#plan + 1] = "GET " .. target .. " HTTP/1.1\r\n" .. common .. own .. "\r\n"
  end
  return plan
end

-- wrk calls request() once to check it, and then each time that a connection is free.
function init(arguments)
  local plan, pause = read_plan(arguments[1]), tonumber(arguments[3])
  local count, connections, sent, started = #plan, tonumber(arguments[4]), -1, 0
  if pause > 0 then
    delay = function() return pause end
  end
  if arguments[2] == "cycle" then
    request = function()
      sent = sent + 1
      return plan[sent % count + 1]
    end
    return
  end
  request = function()
    sent = sent + 1
    if sent <= count then
      if sent == 1 then started = now() end
      return plan[math.max(sent, 1)]
    end
    if sent == count + connections then
      elapsed = now() - started
      wrk.thread:stop()
      -- After a very short plan, the main thread may not have set its signal handler yet.
      ffi.C.usleep(20000)
      ffi.C.kill(ffi.C.getpid(), SIGINT)
    end
    -- The connection has nothing more to ask. Over TLS, wrk takes an empty write for an error.
    return wrk.scheme == "https" and "GET " or ""
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests":%d,"bytes":%d,"seconds":%f,"p99_us":%d,' ..
    '"errors":{"connect":%d,"read":%d,"write":%d,"status":%d,"timeout":%d}}\n',
    summary.requests, summary.bytes, worker:get("elapsed") or summary.duration / 1e6,
    latency:percentile(99),
    errors.connect, errors.read, errors.write, errors.status, errors.timeout))
end
