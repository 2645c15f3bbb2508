-- For wrk: posts the JSON file that the argument names, and ends with a line of figures.
io.stdout:setvbuf("line")

function init(arguments)
  wrk.method, wrk.body = "POST", io.open(arguments[1]):read("*a")
  wrk.headers["Content-Type"] = "application/json"
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("[%d, %d, %f, %f, %f, %f]", summary.requests, failed, summary.duration / 1e6,
    latency:percentile(50) / 1e6, latency:percentile(99) / 1e6, latency.max / 1e6))
end
