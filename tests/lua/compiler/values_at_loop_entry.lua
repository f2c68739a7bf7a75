-- A variable to close is never read, and must outlast even a loop that a `goto` enters in its middle.
do
  local guard <close> = setmetatable({}, { __close = function() print("closed after the loop") end })
  local count = 0
  if #arg > 0 then goto middle end
  ::top::
  count = count + 1
  ::middle::
  if count < 3000 then goto top end
end

-- What a variable holds when compiled code takes over its loop dies once the variable is assigned.
local weak, latest, survivors = setmetatable({}, { __mode = "k" }), nil, 0
for i = 1, 3000 do
  latest = {}
  weak[latest] = i
  if i % 100 == 0 then
    collectgarbage()
    for _ in pairs(weak) do survivors = survivors + 1 end
  end
end
print("one object survives each of 30 collections", survivors)
