local function range(...)
  local start, limit, step = ...
  local seen = {}
  for i = start, limit, step or 1 do seen[#seen + 1] = i end
  return seen
end
local max, edge = 0x7fffffffffffffff, 1 << 47
same(range(1, 0))
same(range(3, 1, -1), 3, 2, 1)
same(range(1, 2.9), 1, 2)
same(range(0.5, 1.5, 0.5), 0.5, 1, 1.5)
same(range(1, 0 / 0))
same(range(max - 1, 1 / 0), max - 1, max)
same(range(edge - 1, edge + 1), edge - 1, edge, edge + 1)
same(range(-max, -1 / 0, -1), -max, -max - 1)
same(range(1, max, max), 1)

-- Each round has its own variables, and assigning one does not steer the loop.
local getters = {}
for i = 1, 3 do getters[i] = function() return i end i = i * 10 end
same({ getters[1](), getters[2](), getters[3]() }, 10, 20, 30)

local n = 0
::again:: do
  local own = n
  getters[n + 1] = function() own = own + 1 return own end
  n = n + 1
  if n < 3 then goto again end
end
same({ getters[1](), getters[1](), getters[3]() }, 1, 2, 3)

repeat local done = n > 4 n = n + 1 until (function() return done end)()
assert(n == 6)

local odd = {}
for i = 1, 9 do
  if i % 2 == 0 then goto continue elseif i > 6 then break end
  local copy = i
  odd[#odd + 1] = copy
  ::continue::
end
same(odd, 1, 3, 5)

-- A traversal may clear fields, and may start in the middle.
local t, sum = { 1, 2, x = 4, y = 8, [2.5] = 16 }, 0
for _, v, extra in next, t, 2 do sum = sum + v assert(extra == nil) end
assert(sum == 28)
for k, v in next, t do t[k], sum = nil, sum + v end
assert(sum == 59 and next(t) == nil)
for a, b, c in function(limit, i) if i < limit then return i + 1, "b" end end, 2, 0 do
  assert(a <= 2 and b == "b" and c == nil)
end
