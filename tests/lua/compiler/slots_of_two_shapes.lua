-- An inlined function has only ever stored into tables of another shape. Its caller's own table is
-- removed, never takes that path, and must not be rebuilt with the slot: that is either the word of
-- another key or beyond the table's end. The `goto` makes a loop with two entrances, in which case
-- the dead path is behind a branch that cannot be folded.
local template = [[
  local first, second, wanted = ...
  local function mark(object, is_wanted) if is_wanted then object.mark = 1 end end
  for i = 1, 300 do mark(i % 4 < 2 and first or second, i % 2 == 0) end
  local function run(i)
    local small
    if i % 2 == 0 then small = { a = i } else small = { a = -i } end
    local neighbour = { p = i, q = i, r = i }
    os.clock()
    mark(small, wanted[i])
    if i == 900 then print(small.a, small.mark, neighbour.p, neighbour.q, neighbour.r, #neighbour) end
    LOOP
    return small.a + neighbour.p
  end
  for i = 1, 1000 do run(i) end
]]
local loop = "if i % 3 == 0 then goto inside end ::top:: i = i - 200 ::inside:: if i > 0 then goto top end"

local wanted = {}
for i = 1, 1000 do wanted[i] = false end
for _, keys in ipairs { "", "a = 1,", "a = 1, b = 2,", "a = 1, b = 2, c = 3, d = 4, e = 5," } do
  local first, second = load(("return { %s mark = 0 }, { %s mark = 0, z = 0 }"):format(keys, keys))()
  load((template:gsub("LOOP", "")))(first, first, wanted)
  load((template:gsub("LOOP", { LOOP = loop })))(first, second, wanted)
end
