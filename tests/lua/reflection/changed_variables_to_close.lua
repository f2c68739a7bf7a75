-- What `debug.setlocal` puts in a variable to close is what gets closed, also once closing has begun
-- and after an error has killed the coroutine.
local log, is_last

local function guard(name)
  return setmetatable({}, { __close = function() log[#log + 1] = name end })
end
local first, second, new = guard("first"), guard("second"), guard("new")

local function replace(thread, level, wanted, value)
  for number = 1, 20 do
    if debug.getlocal(thread, level, number) == wanted then
      return debug.setlocal(thread, level, number, value)
    end
  end
  error("no " .. wanted)
end

local target, replacement
local meddler = setmetatable({}, {
  __close = function()
    if is_last then replace(coroutine.running(), 3, target, replacement) end
  end,
})
local failing = setmetatable({}, { __close = function() error("closing", 0) end })

local function returns(innermost)
  local a <close> = first
  local none <close> = nil
  local b <close> = second
  local c <close> = innermost
  return 1, 2
end

local function jumps(innermost)
  local outer <close> = second
  for _ = 1, 3 do
    local a <close> = first
    local none <close> = nil
    local c <close> = innermost
    if innermost then break end
  end
end

local function fails()
  local a <close> = first
  local none <close> = nil
  local b <close> = second
  error("failed", 0)
end

local function above(callee, argument)
  local outer <close> = first
  return 1 + callee(argument)
end

local function killed(callee, argument, level)
  local task = coroutine.create(above)
  coroutine.resume(task, callee, argument)
  if is_last then
    replace(task, level, target, replacement)
    collectgarbage()
  end
  coroutine.close(task)
end

local function show(name, value, case, ...)
  target, replacement = name, value
  for round = 1, 2000 do
    log, is_last = {}, round == 2000
    case(...)
  end
  print(name, table.concat(log, " "))
end

show("a", new, returns, meddler)
show("b", new, returns, meddler)
show("none", new, returns, meddler)
show("outer", new, jumps, meddler)
show("a", new, killed, fails, nil, 1)
show("b", nil, killed, fails, nil, 1)
show("none", new, killed, fails, nil, 1)
show("outer", new, killed, fails, nil, 2)
show("b", new, killed, returns, failing, 2)
