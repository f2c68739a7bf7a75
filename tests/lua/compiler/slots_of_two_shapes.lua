-- A generated program. A removed object meets stores for another shape, on paths that it never takes.
local step, sum = 0, 0
local function show(v, seen, depth)
  local kind = math.type(v) or type(v)
  if kind == "float" then return v ~= v and "nan" or string.format("%a", v) end
  if kind == "function" or kind == "thread" then return kind end
  if kind ~= "table" then return tostring(v) end
  if seen[v] then return "@" .. seen[v] end
  if depth > 5 then return "..." end
  seen.count = seen.count + 1
  seen[v] = seen.count
  local keys, parts = {}, {}
  for k in next, v do keys[#keys + 1] = k end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  for i, k in ipairs(keys) do parts[i] = tostring(k) .. "=" .. show(rawget(v, k), seen, depth + 1) end
  return (getmetatable(v) and "m{" or "{") .. table.concat(parts, ",") .. "}"
end
local function dump(...)
  local seen, parts = { count = 0 }, table.pack(...)
  for i = 1, parts.n do parts[i] = show(parts[i], seen, 0) end
  print(step, sum, table.concat(parts, " "))
end
local function note(v)
  local kind = math.type(v) or type(v)
  if kind == "float" then v = v ~= v and 7 or string.unpack("i8", string.pack("d", v))
  elseif kind == "string" then v = #v + (v:byte(-1) or 0)
  elseif kind ~= "integer" then v = #kind + (v == true and 1 or 0) end
  sum = (sum * 31 + v) ~ (sum >> 40)
end
local errors = 0
local function finish(ok, a, b, ...)
  note(a) note(b) note(select("#", ...))
  if not ok then errors = errors + 1 end
  if (not ok and errors % 16 == 1) or step % 61 == 0 then dump(ok, a, b, ...) end
end
local Vec = {}
Vec.__index = Vec
local function vec(x, y) return setmetatable({ x = x, y = y }, Vec) end
function Vec.__add(a, b) return vec(a.x + b.x, a.y + b.y) end
function Vec.__mul(a, k) return vec(a.x * k, a.y * k) end
function Vec.__unm(a) return vec(-a.x, -a.y) end
function Vec.__eq(a, b) return a.x == b.x and a.y end
function Vec.__lt(a, b) return a.x < b.x end
function Vec.__le(a, b) return a.y <= b.y or nil end
function Vec.__len(a) return a.x end
function Vec.__call(a, n, ...) return a.x + n, ... end
function Vec.__concat(a, b) return type(a) == "table" and "<" or ">" end
function Vec:size() return self.x + self.y end
function Vec:flip() self.x, self.y = self.y, self.x return self end
local Sub = setmetatable({}, Vec)
for k, v in pairs(Vec) do if k:sub(1, 2) == "__" then Sub[k] = v end end
Sub.__index = Sub
function Sub:size() return self.x - self.y end
local function sub(x, y) local o = setmetatable({}, Sub) o.y = y o.x = x return o end
local ticks, Slow = 0, {}
for k, f in pairs(Vec) do
  if k:sub(1, 2) == "__" then Slow[k] = function(...) ticks = ticks + bias return f(...) end end
end
function Slow.__index(_, k) ticks = ticks + bias return Vec[k] end
function Slow.__newindex(t, k, v) ticks = ticks + bias rawset(t, k, v) note(ticks) end
local function slow(x, y) return setmetatable({ x = x, y = y }, Slow) end
local function lone(x, y) return setmetatable({ x = x, y = y }, { __index = Vec }) end
local function proxy(o)
  return setmetatable({}, {
    __index = function(_, k) return o[k] end,
    __newindex = function(_, k, v) o[k] = v end,
  })
end
local function range(n)
  local i = 0
  return function() ticks = ticks + bias if i < n then i = i + 1 return i, i * 0.5 end end
end
local function closing(n) return setmetatable({}, { __close = function(_, e) note(n) note(e) end }) end
local function total(...)
  local n = select("#", ...)
  for i = 1, n do n = n + (select(i, ...) or 0) end
  return n
end
local function pass(...) return ... end
local kept, shared, config = {}, vec(1, 2), { scale = 2, limit = 5 }
bias = 1
function helper(n) return n + bias end
function f0(v1, v2, v3)
  local function v5(v6)
    v3.x, v3.y = total(v2, pass((step == 305 and '10' or v2), v6)), (({ 1, step })[v1 % 5] or 0)
  end
  note(v5(v1))
  return ((step > 308 and vec('1', 2) or vec((step == 281 and math.mininteger or (-1)), v1))).x, (- (v3 + v3))
end
function f1(v7, v8, v9)
  for v11 = 0.5, 2, 0.5 do
  end
  return ((math.abs)((v7 - v7))), (pass((select(2, f0((step > 375 and step % 3 == 0 and (1 << 47) or (v7 // 4)), (f0((false and v7 or v7), total(table.unpack({ 0.5, 2, 3 })), vec(v7, v8))), ((step % 2 == 0) and v9 or shared), (f0((step == 385 and 0 or (v7 % (v7 | 1))), v8, v9, (step / 4), v7, (1 + v7)))))), v9))
end
local function f2(v13, v14, v15)
  local v16 = { (step > 347 and 3 or ((-1.5) // 2)), v14, (step == 335 and 3 or (f0((v13 // 4), (v15):size(), sub(v14, v14)))) }
end
local function main()
  for i = 1, 400 do step = i
    finish(pcall(f2, i, (f1(math.floor(i % 1000 / 3), (i % -4), sub((step == 328 and math.huge or i), 0.1))), (vec(step, 0.5) + { x = 1, y = step }), i, 2))
  end
end
local co = coroutine.create(main) repeat dump(coroutine.resume(co)) until coroutine.status(co) == 'dead'
