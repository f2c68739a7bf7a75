-- Merges of plain tables of three layouts, told apart by a tag, and a choice between two live objects.
local function figure(n)
  local f
  if n % 3 == 0 then
    f = { kind = "circle", radius = n % 10 }
  elseif n % 3 == 1 then
    f = { kind = "box", size = { w = n % 7, h = n % 5 } }
  else
    f = { kind = "line", from = { x = n % 4 }, to = { x = n % 9 } }
  end
  return f
end

local function extent(f)
  if f.kind == "circle" then return { low = -f.radius, high = f.radius } end
  if f.kind == "box" then return { low = 0, high = f.size.w + f.size.h } end
  return { low = f.from.x, high = f.to.x }
end

local seed, sum = 21, 0
for _ = 1, tonumber(arg[1]) or 500000 do
  seed = seed * 16807 % 2147483647
  local a, b = extent(figure(seed)), { low = seed % 6, high = 8 }
  local wider = a.high - a.low > b.high - b.low and a or b
  sum = sum + wider.high + a.low + b.low
end
print(sum)
