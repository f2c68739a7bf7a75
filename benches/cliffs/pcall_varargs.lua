-- A wrapper that is not inlined calls pcall(f, ...) with a varying number of arguments.
-- With the argument "control", the wrapper takes two named arguments instead.
local template = [[
local f = ...
return function(ARGS)
  local ok, result = pcall(f, ARGS)
  if not ok then error(result) end
  return result
end]]
local function add(a, b) return a + (b or 1) end
local handlers, sum = {}, 0
for i = 1, 8 do handlers[i] = load((template:gsub("ARGS", arg[1] == "control" and "a, b" or "...")))(add) end
for i = 1, 2200000 do
  local handler = handlers[i % 8 + 1]
  sum = sum + handler(i % 9) + handler(2, 1)
end
print(sum)
