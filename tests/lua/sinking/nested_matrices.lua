-- Nested temporaries as small arrays: 2x2 matrices of rows, read at constant indices and in loops.
local function multiply(a, b)
  return {
    { a[1][1] * b[1][1] + a[1][2] * b[2][1], a[1][1] * b[1][2] + a[1][2] * b[2][2] },
    { a[2][1] * b[1][1] + a[2][2] * b[2][1], a[2][1] * b[1][2] + a[2][2] * b[2][2] },
  }
end

local function trace(m)
  local sum = 0.0
  for i = 1, #m do sum = sum + m[i][i] end
  return sum
end

local function run(count)
  local total = 0.0
  for i = 1, count do
    local t = i % 17 / 16
    total = total + trace(multiply({ { 1.0, t }, { 0.0, 1.0 } }, { { t, 0.5 }, { 0.25, 1.0 - t } }))
  end
  return total
end

print(string.format("%.4f", run(tonumber(arg[1]) or 400000)))
