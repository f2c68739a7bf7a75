-- A short inner loop runs many times in a function that has a variable to close.
local guard = setmetatable({}, { __close = function() end })
local n = 0
for i = 1, 1500000 do
  local scope <close> = guard
  for j = 1, 2 do n = n + j end
end
print(n)
