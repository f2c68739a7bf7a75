-- Encodes a list of orders as JSON and decodes it again, over and over.
-- needs: dkjson from lua-dkjson
local json = require("dkjson")

local seed, orders = 99, {}
local function random(n)
  seed = seed * 16807 % 2147483647
  return seed % n + 1
end

for id = 1, 200 do
  local lines = {}
  for i = 1, random(5) do
    lines[i] = { item = "part-" .. random(5000), count = random(20), price = random(9000) + 0.25 }
  end
  local note = id % 7 == 0 and 'leave at the "back" door\n' or "café " .. random(99)
  orders[id] = { id = id, paid = id % 3 ~= 0, note = note, lines = lines }
end

local bytes, total = 0, 0
for round = 1, tonumber(arg[1]) or 60 do
  local text = json.encode(orders, { indent = round % 2 == 0 })
  bytes = bytes + #text
  for _, order in ipairs(json.decode(text)) do
    for _, line in ipairs(order.lines) do total = total + line.count * line.price end
  end
end
print(string.format("bytes %d total %.2f", bytes, total))
