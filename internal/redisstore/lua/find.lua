-- Ledger.Find. ARGV holds the members to look for.
if not epoch then
  return ''
end
acknowledged = lowest(dead)

local marks = {}
for first = 1, #ARGV, MAX_MARKS do -- unpack has a limit
  local scores = redis.call('ZMSCORE', key, unpack(ARGV, first, math.min(first + MAX_MARKS - 1, #ARGV)))
  for i, score in ipairs(scores) do
    -- Trimming may have left part of the position at the floor.
    if score and tonumber(score) > floor then
      marks[#marks + 1] = stored_mark(ARGV[first + i - 1], tonumber(score))
    end
  end
end
return update(floor, head, marks)
