local function count(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

local function fill(t, kept)
  t[1], t[2], t[3], t.name, t[kept], t[{}] = kept, "text", {}, {}, {}, 1
  local key = {}
  t[key] = { key }
  return t
end

local kept = {}
for _, mode in ipairs { "k", "v", "kv" } do
  local weak = fill(setmetatable({}, { __mode = mode }), kept)
  collectgarbage()
  print(mode, count(weak), #weak)
end

local late = fill(setmetatable({}, {}), kept)
getmetatable(late).__mode = "v"
collectgarbage()
print("late", count(late), #late)

local order, revived = {}, nil
local function doomed(name)
  setmetatable({ name = name }, { __gc = function(self) order[#order + 1], revived = self.name, self end })
end
collectgarbage("stop")
doomed("first")
doomed("second")
collectgarbage()
collectgarbage("restart")
print(table.concat(order, " "), revived.name)

-- Garbage alone must bring a finalizer to run, whatever kind it is.
for _, make in ipairs { function() return {} end, function(i) return "s" .. i end } do
  local before, i = #order, 0
  doomed("again")
  repeat i = i + 1; kept[1] = make(i) until #order > before
end

-- An address, and a place in a traversal, outlast a move.
local young = {}
local address, keyed = tostring(young), {}
for i = 1, 100 do keyed[{}] = i end
local sum = 0
for key, value in pairs(keyed) do
  keyed[key], sum = nil, sum + value
  collectgarbage()
end
print(address == tostring(young), sum, next(keyed))

-- Callbacks that collect must not disturb the functions that call them.
local boxes = {}
for i = 1, 60 do boxes[i] = { i * 37 % 61 } end
table.sort(boxes, function(a, b) collectgarbage("step"); return a[1] < b[1] end)
print(boxes[1][1], boxes[60][1], (("abc"):gsub(".", function(c) collectgarbage(); return c:rep(2) end)))

closing = setmetatable({}, { __gc = function() print("closed with the state") end })

-- A string key goes in the same collection as its weakly held value.
local cache, before = setmetatable({}, { __mode = "kv" }), collectgarbage("count")
cache[("k"):rep(1 << 22)] = {}
collectgarbage()
print(next(cache), collectgarbage("count") < before + 1024)
