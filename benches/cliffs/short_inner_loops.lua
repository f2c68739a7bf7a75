-- A program with much code has short inner loops, which get hot long before their outer loops.
local template = [[
local data = ...
local a, b, c, d, e, f, total = 1, 2, 3, 4, 5, 6, 0
for i = 1, 24000 do
  local j = i % 50 + 1
  for k = j, j + 19 do total = total + data[k] end
  a, b, c, d, e, f = b, c, d, e, f, total % 97
end
return total + a + b + c + d + e + f]]
local data, sum = {}, 0
for i = 1, 100 do data[i] = i % 7 end
for _ = 1, 100 do sum = sum + load(template)(data) end
print(sum)
