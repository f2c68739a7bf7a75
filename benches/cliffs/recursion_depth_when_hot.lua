-- A deep recursion is repeated once its function is hot, also in a coroutine.
local function depth(n) if n == 0 then return 0 end return 1 + depth(n - 1) end
local function forever(n) return 1 + forever(n + 1) end
print(depth(150000))
for _ = 1, 3000 do depth(3) end
print(depth(150000), coroutine.wrap(depth)(150000))
for _ = 1, 3 do local ok, e = pcall(forever, 1); print(ok, e:match("stack overflow")) end
