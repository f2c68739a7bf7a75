-- Closures that return objects, in a reduction that is curried and passed a comparison.
local function reduce(list, f, acc)
  for i = 1, #list do acc = f(acc, list[i]) end
  return acc
end
local function times(n) return function(body) for i = 1, n do body(i) end end end
local data = { 4, 8, 15, 16, 23, 42 }
local total = 0
times(tonumber(arg[1]) or 300000)(function(round)
  local limit, skipped = round % 40, 0
  local stats = reduce(data, function(acc, x)
    if x < limit then skipped = skipped + 1 return acc end
    return { n = acc.n + 1, sum = acc.sum + x }
  end, { n = 0, sum = 0 })
  local bonus = 0
  times(3)(function(k) bonus = bonus + k * skipped end)
  total = total + stats.n + stats.sum + bonus
end)
print(total)
