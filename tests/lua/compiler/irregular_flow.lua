-- Loops that goto enters in the middle or makes overlap, and lists whose length keeps changing.
local function two_entries(n, skip)
  local i, box = 0, { sum = 0 }
  if skip then box = { sum = 100 }; goto middle end
  ::top::
  box = { sum = box.sum + i }
  ::middle::
  i = i + 1
  if i < n then goto top end
  return box.sum
end

local function overlapping(n)
  local a, b, c = 0, 0, 0
  ::first::
  a = a + 1
  ::second::
  b = b + c
  if b % 3 == 0 and a < n then b = b + 1; goto first end
  c = c + 1
  if c < n then goto second end
  return a + b + c
end

local sum = 0
for i = 1, 2000 do sum = sum + two_entries(i % 7, i % 2 == 0) + overlapping(i % 9) end
print(sum, two_entries(5000, true), overlapping(5000))

local source = { 1, 2, 3, 4, 5, 6, 7, 8, 9 }
local function some(n) return table.unpack(source, 1, n) end
local function count(...) return select("#", ...), ... end
local function seven(a, b, c, d, e, f, g) return (g or 0) + (e or 0) * 10, a end
local function prefixed(n) return "x", some(n) end
sum = 0
for i = 1, 4000 do
  local n = i < 2000 and 2 or i % 10
  local list = { 0, count(prefixed(n)) }
  local a, b, c = prefixed(n)
  sum = sum + #list + list[2] + seven(some(n)) + (c or 0) + select("#", count(1, count(some(n))))
end
print(sum)

sum = 0
for step = -3, 3 do
  for i = 0, step * 1500, step == 0 and 1 or step do sum = sum + i end
  for x = 0.5, 1500 do sum = sum + x end
  for i = math.maxinteger - 3000, math.maxinteger, 1 + step * step do sum = sum + 1 end
end
for k, v in next, source, 4 do sum = sum + v end
print(sum)
