-- Merges of nil with an object, also carried by an inner loop that looks for the nearest hit.
local walls = { 2.0, 9.5, 4.25, 7.0, 0.5 }

local function intersect(wall, origin, speed)
  local time = (wall - origin) / speed
  if time < 0.0 then return nil end
  return { time = time, at = { x = wall, y = time * 0.5 } }
end

local function nearest(origin, speed)
  local best
  for i = 1, #walls do
    local hit = intersect(walls[i], origin, speed)
    if hit and (not best or hit.time < best.time) then best = hit end
  end
  return best
end

local function run(count)
  local sum, misses = 0.0, 0
  for i = 1, count do
    local hit = nearest(i % 23 * 0.5, i % 2 == 0 and 1.5 or -2.0)
    if hit then sum = sum + hit.at.x + hit.at.y else misses = misses + 1 end
  end
  return sum, misses
end

print(string.format("%.4f %d", run(tonumber(arg[1]) or 400000)))
