local co = create(function(a, b) return "end", yield(a + b, nil) end)
same(pack(resume(co, 1, 2)), true, 3, nil)
same(pack(resume(co, 4, 5)), true, "end", 4, 5)
same(pack(resume(co)), false, "cannot resume dead coroutine")
co = create(function() return resume(co) end)
same(pack(resume(co)), true, false, "cannot resume non-suspended coroutine")

-- Yields cross `pcall`, iterators and metamethods, but not a native function's callback.
local function ask() return yield() end
local t = setmetatable({}, { __add = ask, __lt = ask, __concat = ask, __index = ask, __close = ask })
co = create(function()
  local closed <close> = t
  for _ in ask do break end
  return t + 1, t < t, "a" .. t .. "b", t.x, pcall(function() error(ask()) end)
end)
for i = 0, 6 do same(pack(resume(co, i)), true) end
same(pack(resume(co)), true, 2, true, "a4", 5, false, 6)
same(pack(resume(create(callback), yield)), false, "attempt to yield across a C-call boundary")
assert(failure(yield) == "attempt to yield from outside a coroutine")

local function nest() local _, e = resume(create(nest)) error(e) end
assert(failure(nest) == "C stack overflow")
local function through_rust() callback(through_rust) end
same(pack(resume(create(through_rust))), false, "C stack overflow")

-- Suspended stacks are traced.
local all = {}
for i = 1, 500 do
  all[i] = create(function() local mine = { i } yield() return mine[1] end)
  resume(all[i])
end
collect()
for i = 1, 500 do same(pack(resume(all[i])), true, i) end

-- The frames of an error stay to be seen.
co = create(function() error() end)
resume(co)
assert(traceback(co) == "stack traceback:\n\ttest:36: in function <test:36>")

-- More can be suspended at once than a process could have native stacks.
local many = STRESSED and 100 or 40000
for i = 1, many do
  all[i] = create(function() return pcall(yield, i) end)
  resume(all[i])
end
for i = 1, many do same(pack(resume(all[i], -i)), true, true, -i) end
