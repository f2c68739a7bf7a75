-- Nested temporaries from class constructors, each object with a metatable of its own.
local Color = {}
function Color.new(r, g, b)
  local self = { r = r, g = g, b = b }
  return setmetatable(self, { __index = Color })
end
function Color:scale(k) return Color.new(self.r * k, self.g * k, self.b * k) end
function Color:plus(o) return Color.new(self.r + o.r, self.g + o.g, self.b + o.b) end
function Color:luma() return 0.3 * self.r + 0.6 * self.g + 0.1 * self.b end

local Pixel = {}
Pixel.__index = Pixel
function Pixel:new(color, alpha)
  local o = setmetatable({}, self)
  o.color, o.alpha = color, alpha
  return o
end
function Pixel:over(below)
  local rest = below.alpha * (1.0 - self.alpha)
  return Pixel:new(self.color:scale(self.alpha):plus(below.color:scale(rest)), self.alpha + rest)
end

local function blend(width, height)
  local light = 0.0
  for y = 1, height do
    for x = 1, width do
      local top = Pixel:new(Color.new(x / width, y / height, 0.5), 0.25)
      light = light + top:over(Pixel:new(Color.new(0.1, 0.2, 0.3), 1.0)).color:luma()
    end
  end
  return light
end

print(string.format("%.4f", blend(500, (tonumber(arg[1]) or 400000) // 500)))
