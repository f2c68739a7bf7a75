-- Coroutines take over the stacks of those that have ended, and must find nothing left in them.
local function closer(log, name)
  return setmetatable({}, { __close = function(_, e) log[#log + 1] = name .. ":" .. tostring(e) end })
end

local function relay(depth, count)
  return coroutine.wrap(function()
    if depth == 0 then for i = 1, count do coroutine.yield(i, -i, nil) end return end
    for a, b in relay(depth - 1, count) do assert(pcall(coroutine.yield, a + 1, b)) end
  end)
end

local bodies = {
  function(log) local _ <close> = closer(log, "parked") for i = 1, 9 do coroutine.yield(i) end end,
  function(log) local _ <close> = closer(log, "failed") coroutine.yield(1) error("no", 0) end,
  function() debug.sethook(function() end, "l") coroutine.yield(2) return 3 end,
  function() return coroutine.yield(coroutine.isyieldable(), debug.gethook() == nil) end,
  function() local n = 0 for a, b in relay(3, 4) do n = n + a * b coroutine.yield(n) end return n end,
  function()
    local _ <close> = setmetatable({}, { __close = function() coroutine.yield("closing") end })
    return select("#", coroutine.yield())
  end,
  function() return setmetatable({}, { __index = function(_, key) return coroutine.yield(key) end }).x end,
}

local seen, order = {}, {}
local function note(...)
  local parts = table.pack(...)
  for i = 1, parts.n do parts[i] = tostring(parts[i]) end
  local line = table.concat(parts, " ")
  if not seen[line] then order[#order + 1] = line end
  seen[line] = (seen[line] or 0) + 1
end

for _, width in ipairs({ 7, 420, 7, 210 }) do
  local all, logs = {}, {}
  for i = 1, width do all[i], logs[i] = coroutine.create(bodies[i % #bodies + 1]), {} end
  for round = 1, 4 do
    for i, co in ipairs(all) do
      note(i % #bodies, round, coroutine.resume(co, round == 1 and logs[i] or round, nil))
    end
  end
  for i, co in ipairs(all) do
    note(i % #bodies, coroutine.status(co), debug.getinfo(co, 0) ~= nil, (select(2, debug.gethook(co))))
    note(i % #bodies, coroutine.close(co))
    note(i % #bodies, coroutine.status(co), table.concat(logs[i], ","))
  end
end
for _, line in ipairs(order) do print(seen[line], line) end

-- One that has not started has no stacks yet.
local fresh, calls = coroutine.create(function(a) return a end), 0
print(debug.traceback(fresh), coroutine.isyieldable(fresh))
debug.sethook(fresh, function() calls = calls + 1 end, "c")
collectgarbage()
print(coroutine.resume(fresh, "argument"))
print(calls)
fresh = coroutine.create(print)
print(coroutine.close(fresh), coroutine.resume(fresh))
