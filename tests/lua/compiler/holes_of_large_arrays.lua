-- `next` and `#` find what compiled code stores among holes that they have skipped before.
local function store(t, key, value) t[key] = value end
local function list(n)
  local t = {}
  for i = 1, n do t[i] = i end
  return t
end

local work, sum, steps = list(3000), 0, 0
while true do
  local key = next(work)
  if not key then break end
  store(work, key, nil)
  sum, steps = sum + key, steps + 1
  if key % 7 == 0 then store(work, key // 7, true) end
end
print(sum, steps)

local t, wrong = list(1100), 0
for round = 1, 2000 do
  local far, near = 1500 + round % 400, 1102 + round % 390
  store(t, far, true)
  store(t, near, true)
  store(t, far, nil)
  if t[#t] == nil or t[#t + 1] ~= nil or not t[near] or next(t, 1100) ~= near then wrong = wrong + 1 end
  store(t, near, nil)
  for key = 1101, 1100 + round % 40 do store(t, key, true) end
  if #t ~= 1100 + round % 40 then wrong = wrong + 1 end
  for key = #t, 1101, -1 do store(t, key, nil) end
end
print(wrong, #t)
