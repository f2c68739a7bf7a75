-- Partial escape into a hash table, a coarse sample and an error value.
local seen, last = {}, nil
local function check(order)
  if order.lines[1].qty + order.lines[2].qty == 0 then error(order) end
  return order.lines[1].qty * order.lines[1].price + order.lines[2].qty * order.lines[2].price
end
local seed, sum, failed = 17, 0, 0
for id = 1, tonumber(arg[1]) or 400000 do
  seed = seed * 16807 % 2147483647
  local order = { id = id, lines = { { qty = seed % 41, price = 3 }, { qty = seed % 37, price = 5 } } }
  if id % 200 == 0 then last = order end
  if seed % 5000 == 0 then seen["order" .. id] = order.lines[2] end
  local ok, result = pcall(check, order)
  if ok then sum = sum + result else failed = failed + result.id end
end
local kept = 0
for _, line in pairs(seen) do kept = kept + line.qty end
print(sum, failed, kept, last.id)
