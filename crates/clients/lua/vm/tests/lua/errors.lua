local function check(line, message, f)
  local got = failure(f)
  assert(got == "test:" .. line .. ": " .. message, got)
end
local up, zero = nil, 0
check(6, "attempt to index a nil value (upvalue 'up')", function() return up.x end)
check(7, "attempt to call a nil value (global 'missing')", function() missing() end)
check(8, "attempt to call a nil value (method 'm')", function() return ({}):m() end)
check(9, "attempt to perform arithmetic on a table value (local 't')", function() local t = {} return 1 + t end)
check(10, "attempt to concatenate a nil value (field 'y')", function() return "a" .. ({}).y .. "b" end)
check(11, "attempt to compare number with nil", function() return up > 1 end)
check(12, "attempt to perform 'n%0'", function() return 1 % zero end)
check(13, "number (local 'h') has no integer representation", function() local h = 0.5 return 1 | h end)
check(14, "bad 'for' limit (number expected, got nil)", function() for _ = 1, up do end end)
check(15, "table index is NaN", function() return { [zero / zero] = 1 } end)
check(16, "bad argument #1 to 'next' (table expected, got no value)", function() next() end)
check(17, "attempt to get length of a nil value (upvalue 'up')", function() return #up end)

local function recurse() return 1 + recurse() end
check(19, "stack overflow", recurse)
same(pack(xpcall(recurse, count)), false, 1)
same(pack(xpcall(recurse, recurse)), false, "error in error handling")
same(pack(xpcall(error, error)), false, "error in error handling")
local function through_rust() callback(through_rust) end
assert(failure(through_rust) == "C stack overflow")

local looped = {}
setmetatable(looped, { __index = looped, __call = looped })
check(29, "'__index' chain too long; possible loop", function() return looped.x end)
check(30, "'__call' chain too long; possible loop", function() looped() end)

-- A handler sees the frames of the error, unless an inner `pcall` catches it.
local function thrower() error() end
local function jumper() return thrower() end
local _, trace = xpcall(function() pcall(error) jumper() end, traceback)
assert(trace == [[
stack traceback:
	[C]: in global 'error'
	test:33: in function <test:33>
	(...tail calls...)
	test:35: in function <test:35>
	[C]: in global 'xpcall'
	test:35: in main chunk]], trace)

-- In a chain over several lines, the line is that of the link that fails.
check(49, "attempt to index a nil value", function()
  return ({ first = function() end })
    :first()
    :second()
end)

local levels = 0
local function rethrow() levels = levels + 1 local _, e = pcall(rethrow) error(e) end
assert(failure(rethrow) == "C stack overflow" and levels == 200)
