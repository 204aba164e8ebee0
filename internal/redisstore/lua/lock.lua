-- Shared.Lock. KEYS holds n entries and then their locks; ARGV an Owner and an Over for each.
-- It returns n values and then n holders, of which an empty one is the Owner.
local n = #KEYS / 2
local reply = redis.call('MGET', unpack(KEYS, 1, n))
for i = 1, n do
  local lock, owner, over = KEYS[n + i], ARGV[2 * i - 1], ARGV[2 * i]
  local holder = ''
  if not redis.call('SET', lock, owner, 'NX', 'PX', LOCK_PERIOD) then
    holder = redis.call('GET', lock)
    if not holder or holder == owner or holder == over then
      redis.call('SET', lock, owner, 'PX', LOCK_PERIOD)
      holder = ''
    end
  end
  reply[n + i] = holder
end
return reply
