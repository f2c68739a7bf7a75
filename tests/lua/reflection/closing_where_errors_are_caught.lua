-- After an error, closing methods run above the catcher: they see none of the frames that the error
-- has left, and can yield even if it came through a library function.
local log

local function callers()
  local seen, level = {}, 3
  while debug.getinfo(level, "S") and #seen < 2 do
    seen[#seen + 1] = debug.getinfo(level, "S").linedefined
    level = level + 1
  end
  return table.concat(seen, "<")
end

local function guard(name, action)
  return setmetatable({}, {
    __close = function(_, problem)
      log[#log + 1] = ("%s %s %s"):format(name, problem, callers())
      if action then action() end
    end,
  })
end

local outer, middle = guard("outer"), guard("middle")
local function fail(variable, message)
  local first <close> = middle
  local second <close> = variable
  error(message, 0)
end
local function pass(variable)
  local first <close> = outer
  return 1 + fail(variable, "first")
end

local plain = guard("plain")
local yielding = guard("yielding", coroutine.yield)
local failing = guard("failing", function() pass(plain) end)
local catching = guard("catching", function() pcall(fail, plain, "second") end)
local blaming = setmetatable({}, { __close = function() error("blamed", 2) end })

local function sorting(variable)
  local first <close> = outer
  table.sort({ 1, 2 }, function() return pass(variable) end)
end

local function show(title, case)
  local first
  for _ = 1, 600 do
    log = {}
    local result = table.concat({ tostring(case()), table.concat(log, "\n  ") }, "\n  ")
    first = first or result
    assert(result == first, result)
  end
  print(title, first)
end

local function caught(callee, variable)
  local _, problem = pcall(callee, variable)
  return problem
end

local function suspended(callee, finish)
  local task = coroutine.create(caught)
  assert(coroutine.resume(task, callee, yielding))
  log[#log + 1] = debug.getinfo(task, 4, "S") and "deeper" or "ends"
  return select(-1, finish(task))
end

show("plain", function() return caught(pass, plain) end)
show("failing", function() return caught(pass, failing) end)
show("catching", function() return caught(pass, catching) end)
show("blaming", function() return caught(pass, blaming) end)
show("handled", function() return select(2, xpcall(pass, string.upper, plain)) end)
show("resumed", function() return suspended(pass, coroutine.resume) end)
show("through sort", function() return suspended(sorting, coroutine.resume) end)
show("given up", function() return suspended(pass, coroutine.close) end)
