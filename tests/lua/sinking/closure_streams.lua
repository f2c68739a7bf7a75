-- A fluent stream of closures in objects.
local Stream = {}
Stream.__index = Stream
local function stream(run) return setmetatable({ run = run }, Stream) end
local function range(n) return stream(function(emit) for i = 1, n do emit(i) end end) end
function Stream:map(f) return stream(function(emit) self.run(function(x) emit(f(x)) end) end) end
function Stream:filter(p) return stream(function(emit) self.run(function(x) if p(x) then emit(x) end end) end) end
function Stream:sum() local s = 0 self.run(function(x) s = s + x end) return s end
local total = 0
for i = 1, tonumber(arg[1]) or 200000 do
  total = total + range(5):map(function(x) return x + i end):filter(function(x) return x % 2 == 0 end):map(function(x) return x % 7 end):sum()
end
print(total)
