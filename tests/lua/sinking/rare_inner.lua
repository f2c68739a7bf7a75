-- Partial escape from inside an inner loop that also writes the object, and a running best.
local flagged = {}
local function run(count)
  local seed, sum, best = 3, 0, nil
  for id = 1, count do
    local job = { id = id, usage = { cpu = 0, peak = 0 } }
    for _ = 1, 4 do
      seed = seed * 16807 % 2147483647
      job.usage.cpu = job.usage.cpu + seed % 100
      if seed % 4000 == 0 then flagged[#flagged + 1] = job end
    end
    if not best or job.usage.cpu > best.usage.cpu then best = job end
    sum = sum + job.usage.cpu
  end
  return sum, best.id
end
print(run(tonumber(arg[1]) or 500000))
print(#flagged, flagged[1].usage.cpu)
