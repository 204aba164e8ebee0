-- Returns the commands in ARGV that the user may not run. KEYS[1] only picks a server.
local refused = {}
for _, command in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(command, '%S+') do
    words[#words + 1] = word
  end
  if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(words)) then
    refused[#refused + 1] = words[1]
  end
end
return table.concat(refused, ', ')
