-- Arguments and results whose number varies, below and above what compiled code keeps in registers.
local digest = 0
local function mix(value) digest = (digest * 31 + (math.tointeger(value) or (value and 7 or 11))) % 1000000007 end
local items = { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 }
local function few(n)
  if n == 0 then return elseif n == 1 then return 1 elseif n == 2 then return nil, 2 end
  if n == 3 then return 1, 2, nil end
  return table.unpack(items, 1, n)
end
local function count(...) return select("#", ...) end
local function sum(...)
  local total = 0
  for i = 1, select("#", ...) do total = total * 3 + (tonumber((select(i, ...)) or 5) or 6) end
  return total
end
local function named(a, b, c, d, e, ...) return count(...), e, a, ... end
local function last(...) if ... then return (select(-1, ...)) end end
local function from_end(k, ...) local a, b = select(-k, 0, 0, ...); return a, b end
local callable = setmetatable({}, { __call = function(_, ...) return sum(...), ... end })

local ways = {
  function(...) return count(...) end,
  function(...) return sum(9, ...) end,
  function(...) return named(...) end,
  function(...) return named(7, 8, ...) end,
  function(...) return select(2, ...) end,
  function(...) return last(...) end,
  function(...) return from_end(count(...) % 2 + 1, ...) end,
  function(...) return callable(...) end,
  function(...) local t = table.pack(...); return t.n, t[2], ({ ... })[3] end,
  function(...) return assert(true, ...) end,
  function(...) return pcall(sum, ...) end,
  function(a, ...) local b, c = ...; return c, b, a, few(count(...)) end,
  function(...) local n = 0; for _ = 1, 3 do n = n + sum(...) end; return n end,
  function(...) return (select(2, debug.getlocal(1, -2))), (debug.getlocal(1, -3)) ~= nil, count(...) end,
}
for _, way in ipairs(ways) do
  for _, most in ipairs({ 1, 3, 6, 14 }) do
    for i = 1, 6000 do
      mix(sum(way(few(i % (most + 1)))))
      mix(count(way(few(i % most))))
    end
  end
  print(digest)
end
