-- Nested temporaries without metatables: rectangles of points, with fields added one at a time.
local function point(x, y)
  local p = {}
  p.x = x
  p.y = y
  return p
end

local function rect(min, max) return { min = min, max = max } end

local function clip(a, b)
  return rect(point(math.max(a.min.x, b.min.x), math.max(a.min.y, b.min.y)),
    point(math.min(a.max.x, b.max.x), math.min(a.max.y, b.max.y)))
end

local function area(r)
  local w, h = r.max.x - r.min.x, r.max.y - r.min.y
  if w <= 0 or h <= 0 then return 0 end
  return w * h
end

local seed, covered = 7, 0
for _ = 1, tonumber(arg[1]) or 400000 do
  seed = seed * 48271 % 2147483647
  local x, y = seed % 100, seed // 100 % 100
  covered = covered + area(clip(rect(point(x, y), point(x + 30, y + 20)), rect(point(20, 20), point(80, 80))))
end
print(covered)
