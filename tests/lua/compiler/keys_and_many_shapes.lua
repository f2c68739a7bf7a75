-- Sites that meet many shapes, computed names, index 0, and classes that die.
local digest = 0
local function mix(value)
  local number = type(value) == "number" and value or value and #tostring(value) or 3
  digest = (digest * 31 + number) % 1000000007
end
local names = { "a", "b", "c", "d", "e", "f", "g", "h", "x" }
local stores = 0
local Fallback = { __index = { x = 40, h = 41 }, __newindex = function(t, k, v) stores = stores + 1; rawset(t, k, v) end }
local Module = { x = 1, a = 2, run = function() end }
local function from_module() return Module.x + Module.a end

local all = { Module, "text", setmetatable({}, { __mode = "v" }) }
for i = 1, 40 do
  local t = i % 2 == 0 and {} or { x = i }
  for bit = 1, 8 do if (i * 37) >> bit & 1 == 1 then t[names[bit]] = bit end end
  if i % 7 == 0 then for k = 1, 20 do t["k" .. k] = k end end
  if i % 3 == 0 then t.x = i end
  all[#all + 1] = i % 5 == 0 and setmetatable(t, Fallback) or t
end
for round = 1, 3000 do
  for i, t in ipairs(all) do
    local name = names[(round + i) % #names + 1]
    mix(t.x); mix(t.h); mix(t[name])
    if i > 3 and round % 3 == 0 then t.x = round % 9 ~= 0 and round or nil end
    if i > 3 and round % 5 == 0 then t[name] = round % 10 ~= 0 and i or nil end
    if i > 3 and t.c then t.c = { round }; mix(t.c[1]); t.c = round end
    if i == 1 and round % 1000 == 0 then t.x = round; t[names[1]] = round end
    mix(from_module())
  end
  if round % 500 == 0 then collectgarbage() end
end
print(digest, stores)

local rows = {}
for i = 1, 30 do
  local row = i % 4 == 0 and { [-1] = 5 } or {}
  if i % 5 == 0 then for k = 1, 9 do row[names[k]] = k end end
  for k = i % 3 == 0 and 1 or 0, 2 do row[k] = i + k end
  rows[i] = i % 6 == 0 and setmetatable(row, Fallback) or row
end
for round = 1, 3000 do
  for i, row in ipairs(rows) do
    for k = 0, 2 do mix(row[k]) end
    row[0] = (round + i) % 50 ~= 0 and round or nil
    if round % 700 == 0 then row[-round] = 1 end
  end
end
for _, row in ipairs(rows) do local n = 0; for _ in pairs(row) do n = n + 1 end; mix(n) end
print(digest, stores)

local function use(object, n)
  for i = 1, n do mix(object:at(i)); mix(object.shared) end
end
for level = 1, 10 do
  local Base = { shared = level }
  Base.__index = Base
  local Class = setmetatable({}, level % 3 == 0 and Base or nil)
  Class.__index = level == 9 and function(_, key) return Class[key] end or Class
  function Class:at(i) return self.k * i % 100 + level end
  use(setmetatable({ k = level }, Class), 30000)
  Base, Class = nil
  collectgarbage()
end
print(digest)
