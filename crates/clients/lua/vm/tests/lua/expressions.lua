local function id(...) return ... end

-- Integers cross the edge of the word in both directions, and wrap at 64 bits.
local edge, max = id(1 << 47, 0x7fffffffffffffff)
assert((edge - 1) + 1 == edge and edge - 1 < edge and -edge - 1 < -edge and -(-edge) == edge)
assert(max + 1 == -max - 1 and max * 2 == -2 and edge * edge == 0 and ~max == max + 1)
assert(max + 0.0 ~= max and max < max + 0.0 and edge == edge + 0.0)
assert((max + 1) // id(-1) == max + 1 and (max + 1) % id(-1) == 0)
assert(id(-7) // 2 == -4 and id(-7) % 2 == 1 and id(7) % -2 == -1 and id(5.5) % -2 == -0.5)
assert(id(1) << 64 == 0 and id(-1) >> 1 == max and id(8) << -2 == 2 and id(3.0) | 4 == 7)
assert(id(7) / 2 .. "" == "3.5" and id(2) ^ 2 .. "" == "4.0" and 1 / -id(0.0) < 0)

local nan = id(0) / 0
assert(nan ~= nan and not (nan < 1) and not (nan >= 1) and not (1 > nan))
assert("a" < id("b") and "a\0b" > id("a\0a") and id("") <= "")
local long = "a string that is too long to be interned by the heap"
assert(id("a string that is too long") .. " to be interned by the heap" == long)

-- Logic gives its operands, for every combination.
local values = pack(nil, false, 0)
for i = 1, 3 do for j = 1, 3 do for k = 1, 3 do
  local a, b, c = values[i], values[j], values[k]
  local function AND(x, y) if x then return y end return x end
  local function OR(x, y) if x then return x end return y end
  assert((a and b or c) == OR(AND(a, b), c) and ((a or b) and c) == AND(OR(a, b), c))
  assert((a or b and c) == OR(a, AND(b, c)) and (not a and (b or c)) == AND(not a, OR(b, c)))
  assert((a == b or c) == OR(a == b, c) and (i < j and c) == AND(i < j, c))
  local old = a
  a = b and a
  assert(a == AND(b, old))
end end end

-- An assignment evaluates everything before it stores.
local t, i = {}, 1
i, t[i], t = 2, "x", { t }
assert(i == 2 and t[1][1] == "x")
t[i], i = "y", 3
assert(t[2] == "y" and t[3] == nil)
local x, y, z = id(1, 2)
x, y = y, x
same(pack(x, y, z), 2, 1, nil)

-- A local operand is read after its neighbour has run; a captured one before.
local n = 1
local function bump() n = n + 10 return 0 end
assert(n + bump() == 11)
assert((function() return n + bump() end)() == 11)

same({ id(1, 2), id(3, 4) }, 1, 3, 4)
same({ (id(1, 2)) }, 1)
t = { a = 1, [id("b")] = 2, a = 3, c = 4, 5, [1] = 6 }
same(pack(t.a, t.b, t.c, t[1]), 3, 2, 4, 5)
