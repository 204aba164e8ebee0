-- Sends prepared requests in turn and prints the totals on one line.
-- Arguments: a file of requests, each ended by a zero byte; how often one is made
-- new (0 for never); a label of five digits that no other run uses; the most to send.

local whole, beforeNumber, afterNumber = {}, {}, {}
local count, sent, newEvery, limit = 0, 0, 0, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for text in file:read("*a"):gmatch("%Z+") do
    count = count + 1
    whole[count] = text
    -- A GET gets another segment, and a POST has a slot in its body.
    local before, after = text:match("^(GET %S+)(.*)$")
    if before then
      before = before .. "/"
    else
      before, after = text:match("^(.-)00000%-0000000000(.*)$")
    end
    if before then
      beforeNumber[count], afterNumber[count] = before .. args[3] .. "-", after
    end
  end
  file:close()
  newEvery, limit = tonumber(args[2]), tonumber(args[4])
end

-- A request costs a table look-up, or one concatenation if it is new.
function request()
  sent = sent + 1
  if sent > limit then
    wrk.thread:stop()
  end
  if newEvery > 0 and sent % newEvery == 0 then
    local i = sent / newEvery % count + 1
    return beforeNumber[i] .. (1e9 + sent) .. afterNumber[i] -- always ten digits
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
