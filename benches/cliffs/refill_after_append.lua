-- A store first only appends, and then only overwrites.
local t = {}
for round = 1, 8000 do for i = 1, 5000 do t[i] = round end end
print(t[1], t[5000], #t)
