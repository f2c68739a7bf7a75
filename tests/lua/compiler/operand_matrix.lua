-- Each operation is compiled for one kind of operands, or two, and then meets every other kind.
-- The digest covers each result, and whether there was an error.
local log = {}
local Meta = {}
for _, event in ipairs { "add", "sub", "mul", "div", "mod", "pow", "idiv", "band", "bor", "bxor", "shl",
  "shr", "concat", "unm", "bnot", "len", "eq", "lt", "le", "call", "index", "newindex" } do
  Meta["__" .. event] = function(a, b) log[#log + 1] = event; return type(a) == type(b) and event or nil end
end
local Class = { x = "inherited", [2] = "second" }

-- The NaN is made positive, since it becomes text and the sign of 0 / 0 depends on the processor.
local makers = {
  function() return 2 end, function() return 1.5 end, function() return "3" end,
  function() return { 10, 20, 30, x = 1 } end, function() return setmetatable({}, Meta) end,
  function() return setmetatable({ 1 }, { __index = Class }) end,
  function() return nil end, function() return false end, function() return true end,
  function() return 0 end, function() return -1 end, function() return 4 end, function() return 64 end,
  function() return math.mininteger end, function() return math.maxinteger end,
  function() return (1 << 53) + 1 end, function() return 1 << 47 end,
  function() return 2.0 end, function() return -0.0 end, function() return math.abs(0 / 0) end,
  function() return 2.0 ^ 53 end, function() return 2.0 ^ 63 end, function() return -math.huge end,
  function() return "x" end, function() return "" end, function() return ("long"):rep(20) end,
  function() return {} end, function() return setmetatable({ 5, 6 }, { __mode = "k" }) end,
  function() return type end,
}
local warm_ups = { { 1, 1 }, { 2, 2 }, { 1, 2 }, { 3, 1 }, { 3, 3 }, { 4, 1 }, { 4, 24 }, { 5, 5 }, { 1, 5 }, { 6, 1 } }

local bodies = {
  "return a + b", "return a * b", "return a / b", "return a % b", "return a // b", "return a ^ b",
  "return a & b, a ~ b", "return a << b", "return a >> b", "return -a, a % 7, a // -3, a ^ 2", "return ~a, not b",
  "return #a", "return a .. b", "return a == b", "return a < b", "return a <= b",
  "return a == 2, a == 'x', a ~= nil, a == 2.0", "return a < 2, 1.5 <= a", "return a and 1 or b or 2",
  "return a[b]", "return a.x", "return a[2]", "a[b] = 7; return a[b], rawlen(a)", "a[b] = nil; return a[b], a[1]",
  "a.x = b; return a.x", "a[#a + 1] = b; return #a", "a[#a] = nil; return #a", "return a(b)",
  "local t = { a, b }; return t[1], t[2], t[3]",
  "local n = 0; for i = a, b do n = n + 1; if n > 3 then return i end end; return n",
  "local n = 0; for i = 2, a, b do n = n + 1; if n > 3 then return i end end; return n",
  "local n = 0; for k, v in ipairs(a) do n = n + k; if k > 4 then break end end; return n",
  "local n = 0; for k, v in pairs(a) do n = n + 1 end; return n",
  "return math.floor(a), math.ceil(a), math.abs(a)", "return math.min(a, b), math.max(a, b)",
  "return math.fmod(a, b)", "return math.sqrt(a), math.type(a), tonumber(a)", "return type(a), rawequal(a, b)",
  "return string.byte(a, b)", "return string.sub(a, b), string.sub(a, 1, b), string.sub(a, b, b)",
  "return string.char(a)", "table.insert(a, b); return rawlen(a)", "return table.remove(a)",
  "return select('#', assert(a, b))", "return getmetatable(a) == Meta, rawget(a, b)", "return pcall(a, b) == true",
}

local function show(value)
  local kind = math.type(value) or type(value)
  if kind == "float" then return value ~= value and "nan" or ("%a"):format(value) end
  return (kind == "table" or kind == "function") and kind or kind .. tostring(value)
end

local digest
local function record(ok, ...)
  local parts = { table.concat(log, "+") }
  log = {}
  for i = 1, ok and select("#", ...) or 0 do parts[i + 1] = show((select(i, ...))) end
  local text = tostring(ok) .. table.concat(parts, " ")
  if arg[1] == "each" then print(text) end
  for i = 1, #text do digest = (digest * 31 + text:byte(i)) % 1000000007 end
end

for _, body in ipairs(bodies) do
  digest = 0
  for _, warm in ipairs(warm_ups) do
    local f = load("local Meta = ...; return function(a, b) " .. body .. " end")(Meta)
    -- Operands that only raise errors would teach the compiler nothing.
    if pcall(f, makers[warm[1]](), makers[warm[2]]()) then
      for _ = 1, 3 do f(makers[warm[1]](), makers[warm[2]]()) end
      log = {}
      for i = 1, #makers do
        for j = 1, #makers do
          if arg[1] == "each" then io.write(body, " ", i, " ", j, ": ") end
          record(pcall(f, makers[i](), makers[j]()))
        end
      end
    end
  end
  print(digest, body)
end
