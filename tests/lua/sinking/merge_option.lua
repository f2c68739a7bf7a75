-- Merges of a new Some with one shared None, through a chain of combinators.
local Some, None = {}, {}
Some.__index = Some
local function some(value) return setmetatable({ value = value }, Some) end
function Some:map(f) return some(f(self.value)) end
function Some:bind(f) return f(self.value) end
function Some:or_else() return self.value end
function None:map() return self end
function None:bind() return self end
function None:or_else(default) return default end

local function half(n) return n % 2 == 0 and some(n // 2) or None end
local function digits(n) return n >= 100 and some({ tens = n // 10 % 10, ones = n % 10 }) or None end
local function weight(d) return d.tens * 2 + d.ones end

local function run(count)
  local seed, sum = 77, 0
  for _ = 1, count do
    seed = seed * 16807 % 2147483647
    sum = sum + half(seed % 1000):bind(digits):map(weight):bind(half):or_else(-1)
  end
  return sum
end

print(run(tonumber(arg[1]) or 1000000))
