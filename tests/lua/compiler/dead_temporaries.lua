-- Where collections can be seen, variables live to the end of their scope. Arguments, and variables
-- whose scope has ended, do not, although later statements use their registers again.
local weak = setmetatable({}, { __mode = "v" })
local function remember(_, _, object) weak[1] = object end
local function first(value) return value end

local function as_argument(i)
  remember(i, i, {})
  collectgarbage(i % 50 == 0 and "collect" or "isrunning")
  return first(i % 50 == 0 and weak[1] ~= nil, i, i, i)
end

local function in_block(i)
  do local _, _, _, object = 1, 2, 3, {}; weak[1] = object end
  collectgarbage(i % 50 == 0 and "collect" or "isrunning")
  return first(i % 50 == 0 and weak[1] ~= nil, i, i, i)
end

local survived
local function look(i)
  collectgarbage(i % 50 == 0 and "collect" or "isrunning")
  survived = weak[1] ~= nil
end

local function until_the_last_call(i)
  do
    local _, _, _, object = 1, 2, 3, {}
    weak[1] = object
    look(i)
  end
  return survived and i % 50 == 0
end

-- The registers of a loop that is skipped have no value that reaches its end.
local function after_loops(i)
  for _ = 1, i % 3 do end
  for _ = 1, i % 4 do end
  return first(false, i + 1, i, i, i)
end

for _, survives in ipairs { as_argument, in_block, until_the_last_call, after_loops } do
  local survivors = 0
  for i = 1, 1000 do
    if survives(i) then survivors = survivors + 1 end
  end
  print(survivors)
end
