-- Code is compiled under some fact about a table or a type, which then changes behind its back.
local function case(name, make)
  local read, change = make()
  local before, after
  for i = 1, 1500 do
    if i == 1400 then change() end
    local ok, value = pcall(read)
    if i < 1400 then before = value else after = ok and value end
  end
  print(name, before, after)
end
local function class()
  local Class = { get = function() return 1 end }
  Class.__index = Class
  return Class, setmetatable({}, Class)
end
local function two() return 2 end

case("rawset", function()
  local Class, object = class()
  return function() return object.get() end, function() rawset(Class, "get", two) end
end)
case("computed key", function()
  local Class, object = class()
  return function() return object.get() end, function() for k in pairs(Class) do Class[k] = k == "get" and two or Class end end
end)
case("class becomes weak", function()
  local Class, object = class()
  return function() return object.get() end, function() setmetatable(Class, { __mode = "v" }).get = two end
end)
case("class outgrows its slots", function()
  local Class, object = class()
  return function() return object.get() end, function()
    for i = 1, 2100 do Class["k" .. i] = i end
    Class.get = two
  end
end)
case("class gets a parent", function()
  local Class, object = class()
  return function() return object.x end, function() debug.setmetatable(Class, { __index = { x = 2 } }) end
end)
case("__newindex is added", function()
  local Class, object = class()
  return function() object.x = nil; object.x = 1; return rawget(object, "x") end,
    function() Class.__newindex = two end
end)
case("__newindex is added for elements", function()
  local Class, object = class()
  return function() object[1] = nil; object[1] = 1; return rawget(object, 1) end,
    function() Class.__newindex = two end
end)
case("__len is added", function()
  local Class, object = class()
  return function() return #object end, function() Class.__len = two end
end)
case("__eq is added by a constructor", function()
  local a, b = {}, {}
  return function() return a == b end, function() setmetatable(b, load("return { __eq = ... }")(two)) end
end)
case("__metatable is added", function()
  local Class, object = class()
  return function() return setmetatable(object, Class) and getmetatable(object) == Class end,
    function() Class.__metatable = 2 end
end)
case("__pairs is added", function()
  local Class, object = class()
  return function() for _, v in pairs(object) do return v end end,
    function() Class.__pairs = function() return next, { 2 } end end
end)
case("__gc is added", function()
  local Class = class()
  local done = false
  local function finalize() done = true end
  return function()
    setmetatable({}, Class)
    if Class.__gc and not done then collectgarbage() end
    return done
  end, function() Class.__gc = finalize end
end)
case("__call is replaced", function()
  local Class, object = class()
  Class.__call = Class.get
  return function() return (object()) end, function() Class.__call = two end
end)
case("string method", function()
  function string.probe() return 1 end
  return function() return ("x"):probe() end, function() getmetatable("").__index = setmetatable({ probe = two }, { __index = string }) end
end)
case("numbers get a metatable", function()
  local object = setmetatable({}, { __add = function() return 1 end })
  return function() return 1 + object end, function() debug.setmetatable(0, { __add = two }) end
end)
case("_ENV is assigned", function()
  local _ENV = { x = 1, f = two }
  return function() return x end, function() _ENV = { x = 2 } end
end)
case("a change in a coroutine", function()
  local Class, object = class()
  local step = coroutine.wrap(function() while true do coroutine.yield(object.get()) end end)
  return step, function() Class.get = two end
end)
case("a change in a callback", function()
  local Class, object = class()
  local method = Class.get
  local function install() Class.get = method end
  return function() object.get(); string.gsub("x", ".", install); return object.get() end,
    function() method = two end
end)
case("a change in a finalizer", function()
  local Class, object = class()
  return function() return object.get() end, function()
    setmetatable({}, { __gc = function() Class.get = two end })
    for _ = 1, 3 do collectgarbage() end
  end
end)
case("a library function is replaced", function()
  return function() return math.floor(1.5) end, function() math.floor = two end
end)
