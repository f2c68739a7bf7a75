-- Repeatable inputs and short outputs for the drivers.
local samples = {}

-- A function that gives a number from 1 to its argument, the same ones in every Lua.
function samples.generator(seed)
  return function(n)
    seed = seed * 16807 % 2147483647
    return seed % n + 1
  end
end

function samples.digest(text, sum)
  for i = 1, #text do sum = (sum * 31 + text:byte(i)) % 1000000007 end
  return sum
end

return samples
