-- Messages, tracebacks and debug.getinfo see the same frames in inlined code as in the interpreter.
local function warm(f, ...)
  for _ = 1, 3000 do f(...) end
end

local function lines(traceback)
  local found = {}
  for entry in traceback:gmatch("\n\t([^\n]*)") do
    found[#found + 1] = entry:match("^inlined_frames.lua:(%d+: in %a+ '.*')$") or entry:match("tail calls") or nil
  end
  return table.concat(found, " | ")
end

local Shape = {}
Shape.__index = Shape
function Shape:area() return self.width * self.height end
function Shape.__add(a, b) return a:area() + b.area(b) end
local function shape(width, height) return setmetatable({ width = width, height = height }, Shape) end
local function total(w, h)
  local sum = shape(1, 2) + shape(w, h)
  return sum
end
local function through_tail(w, h) return total(w, h) end
local function outer(w, h)
  local result = through_tail(w, h)
  return result
end
for _, bad in ipairs { { 1 }, { {}, 1 }, { "x", 2 } } do
  warm(outer, 3, 4)
  print(xpcall(outer, function(message) return message .. " / " .. lines(debug.traceback()) end, bad[1], bad[2]))
end

-- A closure that is made and called in place has to exist once it is asked for.
local function caller() return debug.getinfo(2, "f").func end
local function fresh(i)
  local function inner()
    local found = caller()
    return found, i
  end
  return inner() == inner
end
local right = 0
for i = 1, 3000 do right = right + (fresh(i) and 1 or 0) end
print(right)

-- A native function in tail position leaves its caller's frame for the message.
local function check(x) return assert(x, "no") end
local function fail(x, level) if x then return x end return error("failed", level) end
local function relay(x, level) local r = fail(x, level); return r end
for level = 1, 2 do
  warm(relay, 1, level)
  warm(pcall, relay, false, level)
  print(pcall(relay, false, level))
end
warm(check, 1)
print(pcall(check, false))

-- An inlined pcall catches what the handler of an outer xpcall must not see.
local handled = 0
local function risky(i) if i % 500 == 0 then error { code = i } end return i end
local function guarded(i)
  local ok, value = pcall(risky, i)
  return ok and 0 or value.code
end
print(xpcall(function()
  local sum = 0
  for i = 1, 5000 do sum = sum + guarded(i) end
  return sum
end, function() handled = handled + 1 end))
print(handled)

-- Chains of tail calls use no stack, whatever they pass through.
local callable = setmetatable({}, { __call = function(_, f, n) return f(n) end })
local function spread(n, ...) if n == 0 then return select("#", ...) end return spread(n - 1, ...) end
local function bounce(n) if n == 0 then return "done" end return callable(bounce, n - 1) end
print(spread(1200000, 1, 2, 3, 4, 5, nil), bounce(300000))

-- Variables to close, around and inside hot loops.
local closed = 0
local closer = setmetatable({}, { __close = function() closed = closed + 1 end })
local function scoped(n)
  local outer <close> = closer
  for i = 1, n do
    local inner <close> = i % 1000 == 0 and closer or nil
    if i == n - 1 then return i end
  end
end
print(scoped(5000), scoped(3000), closed)
