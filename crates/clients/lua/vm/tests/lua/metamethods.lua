local log
local function logger(name, result)
  return function(...) log = pack(name, ...) return result, "dropped" end
end
local meta = {}
for _, name in next, { "add", "idiv", "shl", "unm", "bnot", "len", "concat", "eq", "lt", "index", "newindex" } do
  meta["__" .. name] = logger(name, name)
end
meta.__le = logger("le", nil)
local a, b = setmetatable({}, meta), setmetatable({}, meta)

for _ = 1, 2 do
  assert(a + 1 == "add") same(log, "add", a, 1)
  assert(2 // a == "idiv") same(log, "idiv", 2, a)
  assert(1.5 << a == "shl" and ~a == "bnot" and #a == "len")
  same(pack(-a), "unm") same(log, "unm", a, a)
  assert("x" .. "y" .. a .. 1 .. 2 == "xyconcat") same(log, "concat", a, "12")
  assert((a == b) == true and (a ~= b) == false and a ~= 1) same(log, "eq", a, b)
  assert((a > 1) == true) same(log, "lt", 1, a)
  assert((a >= b) == false) same(log, "le", b, a)
  assert(a.x == "index" and a[1] == "index") same(log, "index", a, 1)
  a.x = 5 same(log, "newindex", a, "x", 5)
  a[1] = nil same(log, "newindex", a, 1, nil)
end

local receiver = setmetatable({}, { __index = function() return pack end })
same(receiver:anything(1), receiver, 1)

setmetatable("", { __index = { size = function(s) return #s end } })
assert(("abc"):size() == 3)
setmetatable(0, { __call = count })
assert((1)(2) == 2)

-- Metamethods recurse without the native stack.
local fibonacci = setmetatable({ 1, 1 }, { __index = function(t, n)
  t[n] = (t[n - 1] + t[n - 2]) % 1000
  return t[n]
end })
assert(fibonacci[1500] == 0)
