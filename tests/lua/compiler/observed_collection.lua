-- Programs that watch the collector go on working when their garbage has been optimized away.
local finalized = false
setmetatable({}, { __gc = function() finalized = true end })
repeat local junk = {} until finalized
print("finalized")

local weak = setmetatable({ {} }, { __mode = "v" })
while weak[1] do local junk = { {} } end
print("cleared")

local function by_tail_calls()
  local junk = {}
  if weak[2] then return by_tail_calls() end
  return "cleared again"
end
weak[2] = {}
print(by_tail_calls())

-- Code that has specialized on an object does not keep it alive.
local function specialize()
  local object = { value = 1 }
  local function read() return object.value end
  local sum = 0
  for _ = 1, 5000 do sum = sum + read() end
  weak[3] = object
  return sum
end
print(specialize())
collectgarbage()
print(weak[3])

-- A variable keeps its object to the end of its scope, though nothing reads it.
local early = 0
local function hold(i)
  local state = { held = true }
  local guard = setmetatable({}, { __gc = function() if state.held then early = early + 1 end end })
  if i % 500 == 0 then collectgarbage() end
  state.held = false
end
for i = 1, 3000 do hold(i) end
print(early)
