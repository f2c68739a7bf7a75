-- A shared helper forwards `...` of varying length.
-- With the argument "control", the helper takes two named values instead.
local function emit(f, state, ...) if state == nil then return nil end return state, f(...) end
if arg[1] == "control" then
  emit = function(f, state, a, b) if state == nil then return nil end return state, f(a, b) end
end
local function map(f, source) return function(state) return emit(f, source(state)) end end
local function count(limit) return function(i) if i < limit then return i + 1, i end end end
local function count2(limit) return function(i) if i < limit then return i + 1, i, 2 end end end
local function drain(source)
  local sum, state, value = 0, source(0)
  while state do sum = sum + value; state, value = source(state) end
  return sum
end
local function double(x) return x * 2 end
local function times(x, y) return x * (y or 2) end
local function succ(x) return x + 1 end
local sum = 0
for _ = 1, 1200 do
  sum = sum + drain(map(succ, map(double, count(1000)))) + drain(map(succ, map(times, count2(1000))))
end
print(("%.0f"):format(sum))
