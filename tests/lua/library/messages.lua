require "show" [==[
collectgarbage("incremental"), collectgarbage("generational")
math.fmod()
math.fmod("x", {})
math.fmod("x", 1)
debug.getuservalue(io.stdin, "x")
debug.setuservalue(1, nil, 2.5)
(function() local none <const> = nil; return none.x end)()
(function() local five <const> = 5; return (function() return #five end)() end)()
(function() local text <const> = "s"; return text() end)()
(function() local empty <const> = {}; return empty() end)()
(function() local t, key = {}, "k"; return t[key].x end)()
(function() local whole, half = 1, 1.5; return whole & half end)()
(function() local _ENV = {}; missing() end)()
(function() for _ in string.rep do end end)()
(function() for _ = 1, {} do end end)()
(function() local closed <close> = 5 end)()
setmetatable({}, { __add = string.rep }) + 1
setmetatable({}, { __name = "Thing" }) .. "x"
({ rep = string.rep }):rep(1)
]==]
