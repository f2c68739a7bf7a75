-- A hook that only counts is called at the same ops as one that has other events too.
local object = setmetatable({}, {
  __add = function(_, b) return b end,
  __index = function(_, key) return #key end,
})
local function leaf(x) return x + 1 end
local function tail(x) return leaf(x) end
local function spread(...) return select("#", ...) end
local list = { 1, 2, 3, 4, 5, 6, 7, 8 }
local function work()
  local sum = 0
  for i = 1, 40 do
    sum = sum + tail(i) + (object + i) + object.name
    for _, value in pairs(list) do sum = sum + value end
    for _, value in ipairs(list) do sum = sum + math.abs(value) end
    sum = sum + spread(table.unpack(list)) + #(i .. "x")
    while sum > 100 do sum = sum // 2 end
    pcall(error, "caught")
    sum = sum + select(2, pcall(leaf, i))
  end
  return sum
end
for _ = 1, 20 do work() end

local function lines_of_counts(mask, count)
  local lines = {}
  debug.sethook(function(event)
    if event == "count" then lines[#lines + 1] = debug.getinfo(2, "l").currentline end
  end, mask, count)
  work()
  debug.sethook()
  return table.concat(lines, " ")
end
for _, count in ipairs { 1, 2, 3, 7, 100, 1000 } do
  local alone = lines_of_counts("", count)
  print(count, #alone > 0, alone == lines_of_counts("lcr", count))
end

-- It can stop a loop, and give way to another hook.
print(pcall(function()
  debug.sethook(function() debug.sethook() error("stopped", 0) end, "", 500)
  while true do end
end))
local lines = 0
debug.sethook(function() debug.sethook(function() lines = lines + 1 end, "l") end, "", 500)
work()
debug.sethook()
print(lines > 100)
