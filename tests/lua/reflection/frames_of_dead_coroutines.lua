-- A coroutine that an error kills under compiled frames keeps what they held, through collections and
-- after their code has been given up.

local function show(value)
  if type(value) == "table" then return "{" .. show(value.x) .. "}" end
  return type(value) == "function" and "function" or tostring(value)
end

local function dump(co)
  for level = 1, math.huge do
    local info = debug.getinfo(co, level, "nlft")
    if not info then return end
    local parts = { tostring(info.name), info.currentline, type(info.func), tostring(info.istailcall) }
    for _, step in ipairs { 1, -1 } do
      for index = step, step * 50, step do
        local name, value = debug.getlocal(co, level, index)
        if not name then break end
        if name == "(vararg)" or name:sub(1, 1) ~= "(" then parts[#parts + 1] = name .. "=" .. show(value) end
      end
    end
    print(table.concat(parts, " "))
  end
end

Scale = 2
local function leaf(n, fails)
  local point, text = { x = n * Scale }, "s" .. n
  local same = point
  if fails then error("stop", 0) end
  return same.x + #text
end
local function jump(n, fails) return leaf(n + 1, fails) end
local function spread(fails, ...)
  local half, big = ... / 2, ... + (1 << 60)
  return (jump(..., fails)) + half + big % 2
end
local function descend(depth, n, fails)
  local next_n = n + 1
  if depth == 0 then return (spread(fails, n, "extra", { x = n })) end
  return 1 + descend(depth - 1, next_n, fails)
end
local function task(count, ...)
  local sum = 0
  for i = 1, count do
    local function step() return (descend(2, i, i == count)) end
    sum = sum + step()
  end
end

local dead = {}
for round = 1, 400 do
  local co = coroutine.create(task)
  assert(not coroutine.resume(co, round % 200 == 0 and 3000 or 20, "rest"))
  if round > 398 then dead[#dead + 1] = co end
end
Scale = 3
for _ = 1, 2 do
  for i = 1, 20000 do Garbage = { i } end
  collectgarbage()
end
for _, co in ipairs(dead) do dump(co) end

local co = dead[2]
local _, point = debug.getlocal(co, 1, 3)
print(point == select(2, debug.getlocal(co, 1, 5)))
point.x = "changed"
print(debug.setlocal(co, 1, 4, { x = "new" }), debug.setlocal(co, 2, -2, "set"))
collectgarbage()
dump(co)
print(coroutine.close(co))
print(debug.getinfo(co, 1))

-- What is closed is the object that the frame shows.
local closed
local Guard = { __close = function(guard) closed = guard end }
local function guarded(n, fails)
  local guard <close> = setmetatable({ x = n }, Guard)
  return (leaf(n, fails))
end
for round = 1, 3000 do
  co = coroutine.create(guarded)
  coroutine.resume(co, round, round % 2 == 0)
end
local _, guard = debug.getlocal(co, 2, 3)
coroutine.close(co)
print(guard == closed, guard.x)
