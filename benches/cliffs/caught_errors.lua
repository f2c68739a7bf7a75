-- A hot loop probes with pcall, and catches an error in many of its rounds.
local function describe(value)
  local ok, text = pcall(function() return value.describe(value) end)
  return ok and #text or 1
end
local values, sum = { { describe = function() return "abc" end }, {}, {} }, 0
for i = 1, 900000 do sum = sum + describe(values[i % 3 + 1]) end
print(sum)
