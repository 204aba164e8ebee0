-- Shared.Write. KEYS holds n entries and then their locks; ARGV an Owner, an action and a
-- value for each. The action is 'keep', 'delete', or the value's lifetime in milliseconds.
local n = #KEYS / 2
local holders = redis.call('MGET', unpack(KEYS, n + 1, 2 * n))
local released, is_released = {}, {}
for i = 1, n do
  local lock, owner, action = KEYS[n + i], ARGV[3 * i - 2], ARGV[3 * i - 1]
  if owner == '' or (holders[i] == owner and not is_released[lock]) then
    if action == 'delete' then
      redis.call('DEL', KEYS[i])
    elseif action ~= 'keep' then
      redis.call('SET', KEYS[i], ARGV[3 * i], 'PX', action)
    end
    if owner ~= '' then
      released[#released + 1], is_released[lock] = lock, true
    end
  end
end
if #released > 0 then
  redis.call('DEL', unpack(released))
end
return ''
