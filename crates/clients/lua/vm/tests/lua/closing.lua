local log
local function guard(name, failing)
  return setmetatable({}, { __close = function(_, e)
    log[#log + 1] = e and name .. ":" .. e or name
    if failing then error(name) end
  end })
end
local function logged(f) log = {} log.results = pack(pcall(f)) return log end

same(logged(function()
  local a <close> = guard("a")
  local skipped <close> = false
  do local b <close> = guard("b") end
  local c <close> = guard("c")
  return (function() log[#log + 1] = "call" return 1, 2, 3 end)()
end), "b", "call", "c", "a")
same(log.results, true, 1, 2, 3)

same(logged(function()
  local a <close> = guard("a")
  local b <close> = guard("b", true)
  error("body")
end), "b:body", "a:b")
same(log.results, false, "b")

same(logged(function()
  for _ in next, { 1, 2 }, nil, guard("for") do local x <close> = guard("x") break end
  local n = 0
  repeat local r <close> = guard("r") n = n + 1 until n == 2
  do local g <close> = guard("g") goto out end
  ::out::
end), "x", "for", "r", "r", "g")

assert(failure(function() local v <close> = 1 end) == "test:34: variable 'v' got a non-closable value")

-- A coroutine's variables wait until it is closed, even after an error.
log = {}
local co = create(function() local a <close> = guard("a") error("died") end)
same(pack(resume(co)), false, "died")
same(log)
same(pack(close(co)), false, "died")
co = create(function() local b <close> = guard("b", true) pcall(yield) end)
resume(co)
same(pack(close(co)), false, "b")
same(pack(close(co)), true)
same(log, "a:died", "b")
