-- Small arrays that count from zero.
-- With the argument "control", they count from one.
local first = arg[1] == "control" and 1 or 0
local points = {}
for i = 1, 500 do local p = {}; for k = first, first + 2 do p[k] = i + k - first + 0.5 end; points[i] = p end
for _ = 1, 20000 do
  for i = 1, #points do
    local p = points[i]
    p[first] = p[first] * 0.5 + p[first + 1] - p[first + 2]
  end
end
print(("%.3f"):format(points[9][first]))
