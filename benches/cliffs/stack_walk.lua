-- debug.getinfo(1) is called at each level of a deep recursion.
local function descend(n)
  local line = debug.getinfo(1, "l").currentline
  if n == 0 then return line end
  return 1 + descend(n - 1)
end
print(descend(20000))
