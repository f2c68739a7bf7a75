-- Integers over 48 bits, here times in microseconds, are updated in a list.
-- With the argument "control", the clock starts at zero.
local epoch = arg[1] == "control" and 0 or 1700000000000000
local due = {}
for i = 1, 1000 do due[i] = epoch + i end
for round = 1, 40000 do
  for i = 1, #due do due[i] = due[i] + round end
end
print(("%.0f"):format(due[17] - epoch))
