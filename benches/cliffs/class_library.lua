-- A class library: all classes share one `new`, and a hot loop makes temporary vectors with it.
-- With the argument "control", only the vector class is ever instantiated.
local function class()
  local methods = {}
  methods.__index = methods
  return setmetatable(methods, { __call = function(self, ...)
    local object = setmetatable({}, self)
    object:init(...)
    return object
  end })
end
local Vec = class()
function Vec:init(x, y) self.x, self.y = x, y end
function Vec:plus(o) return Vec(self.x + o.x, self.y + o.y) end
function Vec:times(k) return Vec(self.x * k, self.y * k) end
if arg[1] ~= "control" then -- the rest of the program makes one object of each of five other classes
  for i = 1, 5 do
    local Other = load("local C = ... function C:init(a) self.field" .. i .. " = a end return C")(class())
    Other(i)
  end
end
local p, v = Vec(0.5, 0.5), Vec(0.25, 0.75)
for _ = 1, 900000 do p = p:plus(v:times(0.5)) end
print(("%.3f %.3f"):format(p.x, p.y))
