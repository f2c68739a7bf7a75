local function id(...) return ... end
local function none() end
local function pair(a, b) return a, b end
same(pack(none()))
same(pack((none())), nil)
same(pack(pair(1)), 1, nil)
same(pack(pair(1, 2, 3)), 1, 2)
same(pack((function(a, b, ...) return b, count(...), ... end)(1)), nil, 0)
same(pack(id(nil, id(nil, nil))), nil, nil, nil)

local function many(n, ...) if n == 0 then return ... end return many(n - 1, n, ...) end
local list = { many(1000) }
assert(#list == 1000 and list[1] == 1 and list[1000] == 1000)

-- Tail calls take no stack, through `__call` too.
local callable
local function down(n) if n == 0 then return "end" end return callable(n - 1) end
callable = setmetatable({}, { __call = function(_, n) return down(n) end })
assert(down(400000) == "end")
local outer = setmetatable({}, { __call = setmetatable({}, { __call = count }) })
assert(outer(1) == 3)

-- A `local function` that is assigned later calls the new value.
local function first(n) if n == 0 then return "first" end return first(0) end
local original = first
first = function() return "second" end
assert(original(1) == "second")
local function maker() return function() return maker end end
assert(maker()() == maker)

local object = { a_method_whose_name_is_longer_than_forty_bytes = pair }
same(pack(object:a_method_whose_name_is_longer_than_forty_bytes(1)), object, 1)

local function depth(n) if n == 0 then return 0 end return 1 + depth(n - 1) end
assert(depth(100000) == 100000)
same(pack(pcall(pcall, pcall, id, 1)), true, true, true, 1)

do local _ENV = { x = 1 } y = x + 1 list = _ENV end
assert(list.y == 2 and y == nil)
