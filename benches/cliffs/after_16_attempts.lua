-- Twenty globals that a hot loop reads change one after another, and the loop then runs for a long time.
local names = {}
for i = 1, 20 do names[i] = "K" .. i _G[names[i]] = i end
function vec(x, y) return { x = x, y = y } end
function add(a, b) return vec(a.x + b.x, a.y + b.y) end
local drive = load("local p = vec(0, 0) for i = 1, ... do p = add(p, vec(" .. table.concat(names, "+") .. ", 1)) end return p.x")
for phase = 1, 20 do _G[names[phase]] = 0 drive(300000) end
K1 = 1
print(drive(6000000))
