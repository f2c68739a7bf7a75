-- Code is dropped when an object that it names dies. That can happen while the caller, which has
-- already found that code, allocates an argument; the code must then not run.
local weak = setmetatable({}, { __mode = "v" })
local kept, has_died = {}, false

local function watch()
  if weak[1] or has_died then return end
  has_died = true
  for _ = 1, 3 do
    for i = 1, 5000 do kept[i] = ("\255"):rep(41 + i % 20) end
    collectgarbage()
  end
end

local callees = {}
for i = 1, 5 do
  callees[i] = load([[
    local watch = ...
    return function(box, visit)
      if visit then visit() end
      xpcall(watch, print)
    end
  ]])(watch)
end

local function drive(count, visit)
  for i = 1, count do
    if has_died then return end
    local box = { i }
    kept.latest = { a = i, b = i, c = i, d = i, e = i, f = i, g = i, h = i, j = i, k = i, l = i }
    if i % 8 ~= 0 then callees[i % 5 + 1](box, i % 3 == 0 and visit) end
  end
end

local function visitor()
  local padding = {}
  for i = 1, 40000 do padding[i] = { i } end
  weak[1] = function() return padding end
  return weak[1]
end

drive(9000, visitor())
drive(2000000, false)
collectgarbage()
watch()
print("the visitor has died", has_died)
