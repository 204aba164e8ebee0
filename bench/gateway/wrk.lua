-- Sends prepared requests in turn and prints the totals on one line.
-- Arguments: a file of requests, each ended by a blank line; how often a URL is
-- made new (0 for never); a label that no other run uses; the most to send.

local whole, upToPathEnd, afterPath = {}, {}, {}
local count, sent, newEvery, limit = 0, 0, 0, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for text in file:read("*a"):gmatch(".-\r\n\r\n") do
    count = count + 1
    whole[count] = text
    local before, after = text:match("^(GET %S+)(.*)$")
    upToPathEnd[count], afterPath[count] = before .. "/" .. args[3] .. "-", after
  end
  file:close()
  newEvery, limit = tonumber(args[2]), tonumber(args[4])
end

-- A request costs a table look-up, or one concatenation if its URL is new.
function request()
  sent = sent + 1
  if sent > limit then
    wrk.thread:stop()
  end
  if newEvery > 0 and sent % newEvery == 0 then
    local i = sent / newEvery % count + 1
    return upToPathEnd[i] .. sent .. afterPath[i]
  end
  return whole[sent % count + 1]
end

-- wrk's own report rounds its figures.
function done(summary, latency)
  local e = summary.errors
  io.write(string.format(
    "totals requests=%d bytes=%d elapsed_us=%d p99_us=%d connect=%d read=%d write=%d timeout=%d status=%d\n",
    summary.requests, summary.bytes, summary.duration, latency:percentile(99),
    e.connect, e.read, e.write, e.timeout, e.status))
end
