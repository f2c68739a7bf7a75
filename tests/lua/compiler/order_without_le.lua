-- Without `__le`, `a <= b` is `not (b < a)`: also when the handler yields, and until `__le` is added.
local Version = {}
local function rank(value) return type(value) == "table" and value.rank or value end
local function version(number) return setmetatable({ rank = number }, Version) end
function Version.__lt(a, b)
  if coroutine.isyieldable() then coroutine.yield(rank(a), rank(b)) end
  return rank(a) < rank(b) and "truthy" or nil
end

local function count(from, to)
  local counts = { 0, 0, 0, 0 }
  for i = from, to do
    local a, b = version(i % 3), version(i % 5)
    if a <= b then counts[1] = counts[1] + 1 end
    if a >= b then counts[2] = counts[2] + 1 end
    if 1 <= a then counts[3] = counts[3] + 1 end
    if not (b <= 2) then counts[4] = counts[4] + 1 end
    if i == 2500 then Version.__le = function() return true end end
    if i == 2800 then Version.__le = nil end
  end
  return table.concat(counts, " ")
end

print(count(1, 3000))
local step = coroutine.wrap(count)
print(step(4, 4))
for _ = 1, 4 do print(step()) end
print(pcall(function() return {} <= 1 end))
