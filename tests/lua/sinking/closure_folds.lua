-- One shared higher-order function, called with several closures that write captured variables.
local function for_each(list, visit)
  for _, item in ipairs(list) do visit(item) end
end

local function spread(list, offset)
  local low, high, above = math.huge, -math.huge, 0
  for_each(list, function(x)
    if x + offset < low then low = x + offset end
    if x + offset > high then high = x + offset end
  end)
  local middle = (low + high) / 2
  for_each(list, function(x) if x > middle then above = above + 1 end end)
  return high - low + above
end

local function run(count)
  local readings, total = { 3.5, 9.25, 1.0, 7.75, 4.5 }, 0.0
  for i = 1, count do total = total + spread(readings, i % 8 * 0.5) end
  return total
end

print(string.format("%.2f", run(tonumber(arg[1]) or 400000)))
