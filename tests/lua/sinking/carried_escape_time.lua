-- Carried objects in nested loops: a complex number in the inner one, running totals in the outer.
local Complex = {}
Complex.__index = Complex
local function complex(re, im) return setmetatable({ re = re, im = im }, Complex) end
Complex.__add = function(a, b) return complex(a.re + b.re, a.im + b.im) end
Complex.__mul = function(a, b) return complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re) end
function Complex:norm() return self.re * self.re + self.im * self.im end

local function survey(points)
  local totals = { steps = 0, drift = complex(0.0, 0.0) }
  for p = 0, points - 1 do
    local c = complex(p % 300 / 100 - 2.0, p % 211 / 105 - 1.0)
    local z, n = c, 0
    while n < 12 and z:norm() < 4.0 do
      z = z * z + c
      n = n + 1
    end
    totals = { steps = totals.steps + n, drift = totals.drift + z }
  end
  return totals
end

local totals = survey((tonumber(arg[1]) or 400000) // 2)
print(string.format("%d %.4f %.4f", totals.steps, totals.drift.re, totals.drift.im))
