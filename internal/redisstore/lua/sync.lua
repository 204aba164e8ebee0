-- Ledger.Sync. The members to mark follow these arguments.
local their_epoch, position, lease, release = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4] == '1'
local spare_epoch, capacity = ARGV[5], tonumber(ARGV[6])
local FIRST_MARK = 7

-- A ring with more marks than this only says to call Sync.
local RING_MARKS = 32

local began = not epoch or (their_epoch == epoch and position > head)
if began then
  redis.call('UNLINK', key)
  state, dead = nil, {}
  epoch, server, born, head, floor, acknowledged = spare_epoch, incarnation, now, 0, 0, 0
end
local old_head, old_acknowledged = head, acknowledged

local made, made_by_member = {}, {}
if #ARGV >= FIRST_MARK then
  head = head + 1
  local score = int(head)
  for i = FIRST_MARK, #ARGV do
    local member = ARGV[i]
    local earlier = tonumber(redis.call('ZSCORE', key, member) or 0)
    if is_soft(member) then
      local tag = string.sub(member, 2)
      redis.call('ZADD', key, score, member, int(0 - earlier), 'e' .. tag, int(0 - now), 't' .. tag)
    else
      redis.call('ZADD', key, score, member)
    end
    made[#made + 1] = mark_text(member, head, earlier, 0)
    made_by_member[member] = made[#made]
  end

  -- A call trims a little more than it adds, so a lowered capacity is reached
  -- in steps. It spares its own marks, which it must return.
  local excess = math.min(redis.call('ZCOUNT', key, '1', '+inf') - capacity, #made + 100)
  if excess > 0 then
    local oldest = redis.call('ZRANGEBYSCORE', key, '1', '(' .. score, 'WITHSCORES', 'LIMIT', '0', excess)
    for i = 1, #oldest, 2 do
      local tag = string.sub(oldest[i], 2)
      if is_soft(oldest[i]) then
        redis.call('ZREM', key, oldest[i], 'e' .. tag, 't' .. tag)
      else
        redis.call('ZREM', key, oldest[i])
      end
      floor = tonumber(oldest[i + 1])
    end
  end
end

local function drop_lease(name)
  redis.call('ZREM', key, 'a' .. name, 'x' .. name)
end
for _, member in ipairs(dead) do
  drop_lease(string.sub(member, 2))
end
if lease ~= '' and release then
  drop_lease(lease)
elseif lease ~= '' then
  local applied = their_epoch == epoch and position or head
  redis.call('ZADD', key, int(POSITIONS + applied), 'a' .. lease, int(STATE + now + LEASE_PERIOD), 'x' .. lease)
end

-- A leaseless node calls on every read, and mostly nothing has changed. Zero
-- may be left from the epoch's first lease period.
if #made > 0 or #dead > 0 or lease ~= '' or (acknowledged == 0 and head > 0) then
  acknowledged = lowest({})
end

if began or #made > 0 or acknowledged ~= old_acknowledged then
  -- Redis does not undo a script that fails. In this order, a failure between
  -- the two leaves no state, and so a new epoch.
  if state then
    redis.call('ZREM', key, state)
  end
  redis.call('ZADD', key, STATE_TEXT,
    string.format('=%s %s %.0f %d %d %d', epoch, server, born, head, floor, acknowledged))
end

if began or #made > 0 or acknowledged > old_acknowledged then
  -- A refused ring must not fail a call that has taken effect.
  redis.pcall('PUBLISH', key, #made <= RING_MARKS and update(old_head, head, made) or '')
end

local from = their_epoch == epoch and position or 0
if from == old_head or from < floor or their_epoch == '0' then
  return update(old_head, head, made)
end

local through = head
local found = redis.call('ZRANGEBYSCORE', key, '(' .. int(from), '+inf', 'WITHSCORES', 'LIMIT', '0', MAX_MARKS)
if #found == 2 * MAX_MARKS then
  -- The limit may have cut a position in two.
  through = tonumber(found[#found])
  found = redis.call('ZRANGEBYSCORE', key, '(' .. int(from), int(through), 'WITHSCORES')
end
local marks = {}
for i = 1, #found, 2 do
  marks[#marks + 1] = made_by_member[found[i]] or stored_mark(found[i], tonumber(found[i + 1]))
end
return update(from, through, marks)
