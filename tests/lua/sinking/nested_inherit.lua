-- Nested temporaries from classes that are called, inherit, and run an `init` method.
local function class(base)
  local c = {}
  c.__index = c
  return setmetatable(c, { __index = base, __call = function(cls, ...)
    local self = setmetatable({}, cls)
    self:init(...)
    return self
  end })
end

local Point = class()
function Point:init(x, y) self.x, self.y = x, y end
local Shape = class()
function Shape:init(center) self.center = center end
function Shape:reach() return math.abs(self.center.x) + math.abs(self.center.y) + self:radius() end
local Disc = class(Shape)
function Disc:init(center, r)
  Shape.init(self, center)
  self.r = r
end
function Disc:radius() return self.r end

local sum = 0
for i = 1, tonumber(arg[1]) or 400000 do sum = sum + Disc(Point(i % 9 - 4, i % 5), i % 3):reach() end
print(sum)
