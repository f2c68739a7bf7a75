-- Closures as iterators: a range, mapped and filtered, drives a generic `for`.
local function range(first, last)
  local i = first - 1
  return function()
    if i < last then
      i = i + 1
      return i
    end
  end
end

local function map(source, f)
  return function()
    local x = source()
    if x ~= nil then return f(x) end
  end
end

local function filter(source, keep)
  return function()
    while true do
      local x = source()
      if x == nil or keep(x) then return x end
    end
  end
end

local function run(count)
  local sum = 0
  for round = 1, count do
    local k = round % 5 + 1
    for x in filter(map(range(1, 6), function(x) return x * k end), function(x) return x % 4 ~= 0 end) do
      sum = sum + x
    end
  end
  return sum
end

print(run(tonumber(arg[1]) or 400000))
