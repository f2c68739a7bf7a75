-- Cyclic temporaries: a doubly linked ring of three corners, walked both ways and by identity.
local function corner(x, y) return { x = x, y = y } end
local function link(a, b) a.next, b.prev = b, a end

local function triangle(seed)
  local a, b, c = corner(0, 0), corner(seed % 13 + 1, seed % 3), corner(seed % 5, seed % 11 + 1)
  link(a, b)
  link(b, c)
  link(c, a)
  return a
end

local function cross(v) return v.x * (v.next.y - v.prev.y) end

local function run(count)
  local seed, area, closed = 11, 0, 0
  for _ = 1, count do
    seed = seed * 16807 % 2147483647
    local first = triangle(seed)
    area = area + cross(first) + cross(first.next) + cross(first.prev)
    if first.next.next.next == first then closed = closed + 1 end
  end
  return area, closed
end

print(run(tonumber(arg[1]) or 400000))
