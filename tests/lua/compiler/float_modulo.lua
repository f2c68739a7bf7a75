-- Compiled float `%` has the bits of the remainder that `math.fmod` defines, signs of zero included.
local values = { 0.0, 5e-324, 0.1, 0.5, 1.0, 3.0, 7.5, 256.0, 2147483647.0, 1e15 + 1, 1e300, math.huge }
for _, near in ipairs { 3.0, 6.0, 2147483647.0 * 12345, 2.0 ^ 52, 2.0 ^ 53 } do
  for step = -2, 2 do values[#values + 1] = near * (1 + step * 2.0 ^ -53) end
end
for i = 1, #values do values[#values + 1] = -values[i] end
values[#values + 1] = 0 / 0

local function check(a, b, found)
  local rest = math.fmod(a, b)
  if rest ~= 0 and (rest < 0) ~= (b < 0) then rest = rest + b end
  if rest ~= rest then return assert(found ~= found) end
  assert(found == rest and 1 / found == 1 / rest)
end

local checks = 0
for _ = 1, 4 do
  for _, a in ipairs(values) do
    for _, b in ipairs(values) do
      check(a, b, a % b)
      check(a, 3.0, a % 3)
      checks = checks + 2
    end
  end
end
print(checks)
