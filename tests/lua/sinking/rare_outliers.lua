-- Partial escape at two places, through a library call and a field, with later writes.
local monitor = { outliers = {}, last_zero = false }

local function reading(id, value) return { id = id, value = { raw = value, scaled = 0.0 }, seen = 0 } end

local function run(count)
  local seed, sum = 555, 0.0
  for id = 1, count do
    seed = seed * 16807 % 2147483647
    local r = reading(id, seed % 2000)
    if r.value.raw == 1999 then table.insert(monitor.outliers, r) end
    r.value.scaled = r.value.raw / 8
    if r.value.raw == 0 then monitor.last_zero = r end
    r.seen = r.seen + 1
    sum = sum + r.value.scaled + r.seen
  end
  return sum
end

local sum, digest = run(tonumber(arg[1]) or 600000), 0.0
for _, r in ipairs(monitor.outliers) do digest = digest + r.id + r.value.scaled + r.seen end
print(string.format("%.3f %d %.3f %d", sum, #monitor.outliers, digest, monitor.last_zero.id))
