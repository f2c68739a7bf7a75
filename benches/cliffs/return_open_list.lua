-- A function has `return ...` or `return f()` of varying length, followed by another branch.
-- With the argument "control", the two returns change places.
local function failing(ok, ...)
  local h = 0
  for i = 1, 6 do h = (h * 31 + i) % 1009 end
  if ok then return ... end
  return h
end
local function control(ok, ...)
  local h = 0
  for i = 1, 6 do h = (h * 31 + i) % 1009 end
  if not ok then return h end
  return ...
end
-- The call has many targets, so that nothing is inlined.
local handlers = { function() return 1 end, function() return 2 end, function() return 3 end, function() return 4 end }
for i = 5, 64 do handlers[i] = arg[1] == "control" and control or failing end
local sum = 0
for i = 1, 1200000 do
  local check = handlers[i % 64 + 1]
  sum = sum + check(true, i % 7) + check(true, 1, 2) + check(false)
end
print(sum)
