-- Cyclic temporaries that a loop walks round until it is back where it began.
local function ring(a, b, c)
  local first = { value = a }
  first.next = { value = b, next = { value = c, next = first } }
  return first
end

local function weigh(first)
  local node, sum = first, 0
  repeat
    sum = sum * 3 + node.value
    node = node.next
  until node == first
  return sum
end

local total = 0
for i = 1, tonumber(arg[1]) or 400000 do total = total + weigh(ring(i % 7, i % 11, i % 13)) end
print(total)
