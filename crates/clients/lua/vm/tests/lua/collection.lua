-- A loop that makes garbage ends when a finalizer runs, whatever it allocates.
local function until_finalized(allocate)
  local done = false
  setmetatable({}, { __gc = function() done = true error("ignored") end })
  local i = 1 << 60
  repeat i = i + 1 allocate(i) until done
end
until_finalized(function(i) return "" .. i end)
until_finalized(function(i) return i + 1 end)

-- Feedback keeps nothing alive.
local weak = setmetatable({}, { __mode = "v" })
local function use(f, object) f() return object.x end
do
  local class = { x = 1 }
  local f, meta = function() return class end, { __index = class }
  weak.f, weak.meta, weak.class = f, meta, class
  for _ = 1, 3 do use(f, setmetatable({}, meta)) end
end
collect()
assert(next(weak) == nil)
assert(use(count, setmetatable({}, { __index = { x = 2 } })) == 2)

-- Nor does a suspended coroutine that nothing refers to.
resume(create(function() local held = {} weak.held = held yield() end))
collect()
assert(weak.held == nil)
