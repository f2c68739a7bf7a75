-- Partial escape of a carried object: now and then the present state is kept as a checkpoint.
local function step(s)
  return { tick = s.tick + 1, body = { x = s.body.x + s.body.v, v = s.body.v - s.body.x / 64 } }
end

local checkpoints = {}
local s = { tick = 0, body = { x = 1.0, v = 0.0 } }
for _ = 1, tonumber(arg[1]) or 600000 do
  s = step(s)
  if s.body.x * s.body.x > 4.0 then s = { tick = s.tick, body = { x = 1.0, v = 0.0 } } end
  if s.tick % 1500 == 0 then checkpoints[#checkpoints + 1] = s end
end

local sum = 0.0
for i = 1, #checkpoints do sum = sum + checkpoints[i].body.x end
print(string.format("%d %.6f %d", #checkpoints, sum, s.tick))
