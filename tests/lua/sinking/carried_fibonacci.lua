-- Carried objects that rotate: three generations of a recurrence on pairs, at the top level.
local function pair(low, high) return { low = low, high = high } end
local function add(a, b) return pair((a.low + b.high) % 1000003, (a.high + b.low + 1) % 999983) end

local a, b, c = pair(0, 1), pair(1, 1), pair(2, 3)
local i, count = 0, tonumber(arg[1]) or 1000000
while i < count do
  a, b, c = b, c, add(a, b)
  i = i + 1
end
print(a.low, b.high, c.low)
