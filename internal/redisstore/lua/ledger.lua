-- What sync.lua and find.lua share. The ledger is one sorted set, so that it is
-- kept or lost whole. Times are Unix microseconds; docs/formats.md has the layout.
-- The text before this defines LEASE_PERIOD, MAX_MARKS and HAS_INFO.
local key = KEYS[1]

-- Scores are exact up to 2^53. The ranges that are searched lie below every
-- negated time and position, which are only looked up by member.
local POSITIONS = -9000000000000000 -- plus the position that a lease acknowledges
local STATE = -8900000000000000 -- the state itself; plus the time when a lease runs out
local STATE_TEXT = '-8900000000000000'

-- Lua's own conversion keeps only 14 digits.
local function int(n)
  return string.format('%.0f', n)
end

-- A primary draws a new replication ID whenever it starts and whenever it is
-- promoted. run_id would miss a failover that comes back to the same process.
local incarnation = '-'
if HAS_INFO then
  local info = redis.call('INFO', 'replication')
  if string.find(info, 'role:slave', 1, true) then
    return redis.error_reply('READONLY the server is a replica')
  end
  local _, at = string.find(info, 'master_replid:', 1, true)
  if not at then
    info = redis.call('INFO', 'server')
    _, at = string.find(info, 'run_id:', 1, true)
  end
  if not at then
    return redis.error_reply('ERR INFO shows neither master_replid nor run_id')
  end
  incarnation = string.match(info, '^%w+', at + 1)
end

local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000000 + tonumber(time[2])

-- One search finds the state and, after it, the leases that have run out.
local dead = redis.call('ZRANGEBYSCORE', key, STATE_TEXT, int(STATE + now))
local state = table.remove(dead, 1)
local epoch, server, born, head, floor, acknowledged =
  string.match(state or '', '^=(%x+) (%S+) (%d+) (%d+) (%d+) (%d+)$')
if HAS_INFO and server ~= incarnation then
  epoch = nil
end
if epoch then
  born, head, floor, acknowledged = tonumber(born), tonumber(head), tonumber(floor), tonumber(acknowledged)
end

-- lowest is Update.Acknowledged, leaving out the leases whose x members are in ignored.
local function lowest(ignored)
  if now < born + LEASE_PERIOD then
    return 0
  end
  local skip = {}
  for _, member in ipairs(ignored) do
    skip['a' .. string.sub(member, 2)] = true
  end
  local leases = redis.call('ZRANGEBYSCORE', key, '-inf', '(' .. STATE_TEXT, 'WITHSCORES', 'LIMIT', '0', #ignored + 1)
  for i = 1, #leases, 2 do
    if not skip[leases[i]] then
      return tonumber(leases[i + 1]) - POSITIONS
    end
  end
  return head
end

local function is_soft(member)
  return string.byte(member) == 115
end

local function mark_text(member, position, earlier, age)
  return string.format(' %s %d %d %.0f', member, position, earlier, age)
end

-- stored_mark writes out a mark. Only a soft one has kept what it replaced, and when.
local function stored_mark(member, position)
  if not is_soft(member) then
    return mark_text(member, position, 0, 0)
  end
  local tag = string.sub(member, 2)
  local scores = redis.call('ZMSCORE', key, 'e' .. tag, 't' .. tag)
  return mark_text(member, position, 0 - tonumber(scores[1]), math.max(0, now + tonumber(scores[2])))
end

-- update writes out an Update, for parseUpdate.
local function update(from, through, marks)
  return string.format('%s %d %d %d %d', epoch, from, through, head, acknowledged) .. table.concat(marks)
end
