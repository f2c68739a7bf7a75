-- Float `%`, as Lua 5.1 programs use it to hash and to draw random numbers.
local seed, hash = 12345.0, 0.0
for _ = 1, 2000000 do
  seed = seed * 16807 % 2147483647
  hash = (hash * 256 + seed % 256) % 16777216
end
print(("%.0f %.0f"):format(seed, hash))
