-- A callee finds a new table among its caller's locals, where it really exists, and changes it.
local armed = false
local function poke()
  if not armed then return end
  local _, outer = debug.getlocal(2, 2)
  outer.x, outer.inner.y = 99, 100
  setmetatable(outer, { __index = { z = 101 } })
end
-- Too many callees for the call to be inlined.
local callees = {}
for i = 1, 8 do callees[i] = load("local poke = ...; return function() return poke() end")(poke) end
local kept
local function step(i, early)
  early = { x = 1, inner = { y = 2 } }
  callees[i % 8 + 1]()
  local x, y, z = early.x, early.inner.y, early.z
  kept = early
  return x, y, z
end
for i = 1, 12000 do step(i) end
print(step(1))
armed = true
print(step(1))
