-- Merges of four classes that are used long after, and of two closures.
local function class() local c = {} c.__index = c return c end
local A, B, C, D = class(), class(), class(), class()
function A:area() return self.r * self.r * 3 end
function B:area() return self.w * self.h end
function C:area() return self.base.len * self.h // 2 end
function D:area() return self.inner:area() + 1 end
local function make(n)
  if n % 4 == 0 then return setmetatable({ r = n % 5 }, A) end
  if n % 4 == 1 then return setmetatable({ w = n % 7, h = 2 }, B) end
  if n % 4 == 2 then return setmetatable({ base = { len = n % 9 }, h = 3 }, C) end
  return setmetatable({ inner = setmetatable({ r = 1 }, A) }, D)
end
local function run(count)
  local seed, sum = 1, 0
  for i = 1, count do
    seed = seed * 16807 % 2147483647
    local first, second = make(seed), make(seed // 4)
    local f
    if i % 3 == 0 then f = function(x) return x + i end else f = function(x) return x * (seed % 3) end end
    sum = sum + f(first:area()) + second:area()
  end
  return sum
end
print(run(tonumber(arg[1]) or 400000))
