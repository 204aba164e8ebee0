-- Shared.Renew. KEYS holds the locks and ARGV their owners.
for i, holder in ipairs(redis.call('MGET', unpack(KEYS))) do
  if holder == ARGV[i] then
    redis.call('PEXPIRE', KEYS[i], LOCK_PERIOD)
  end
end
return ''
