-- A carried state of small arrays, rebuilt element by element: a Runge-Kutta integrator.
local function axpy(a, x, y)
  local r = {}
  for i = 1, 3 do r[i] = a * x[i] + y[i] end
  return r
end

local function lorenz(s) return { 10.0 * (s[2] - s[1]), s[1] * (13.0 - s[3]) - s[2], s[1] * s[2] - 2.5 * s[3] } end

local function step(s, h)
  local k1 = lorenz(s)
  local k2 = lorenz(axpy(h / 2, k1, s))
  local k3 = lorenz(axpy(h / 2, k2, s))
  local k4 = lorenz(axpy(h, k3, s))
  return axpy(h / 6, axpy(2.0, axpy(1.0, k2, k3), axpy(1.0, k1, k4)), s)
end

local s = { 1.0, 1.0, 1.0 }
for _ = 1, tonumber(arg[1]) or 150000 do s = step(s, 0.0001) end
print(string.format("%.6f %.6f %.6f", s[1], s[2], s[3]))
