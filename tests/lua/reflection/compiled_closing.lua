-- Variables to close in compiled frames: on each way out of a scope, and when a coroutine is closed.
local log, digest = {}, 0
local function note(text) log[#log + 1] = text end
local function flush()
  local text = table.concat(log, " ")
  log = {}
  for i = 1, #text do digest = (digest * 31 + text:byte(i)) % 1000000007 end
  return text
end
local Guard = { __close = function(self, err)
  note(self.name .. ":" .. tostring(err))
  if self.action then self.action() end
end }
local function guard(name, action) return setmetatable({ name = name, action = action }, Guard) end
local function fail() error("again", 0) end

local cases = {}
local function case(name, run) cases[#cases + 1] = { name, run } end

case("returns", function(i)
  local a <close> = guard("a")
  local none <close> = i % 2 == 0 and guard("b") or nil
  if i % 3 == 0 then return end
  if i % 3 == 1 then return a.name, i % 5 end
  return table.unpack({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 }, 1, i % 12)
end)
case("loops", function(i)
  for k = 1, 4 do
    if k == 2 then goto continue end
    local a <close> = guard("a" .. k)
    if k == i % 5 then break end
    if k == 3 then goto continue end
    local b <close> = guard("b" .. k)
    ::continue::
  end
  local n = 0
  repeat local c <close> = guard("c"); n = n + 1 until n > i % 3
end)
case("iterators", function(i)
  local function items(n)
    return function(_, k) if k < n then return k + 1 end end, nil, 0, i % 4 ~= 0 and guard("it" .. n) or nil
  end
  for a in items(3) do
    for b in items(2) do
      if a + b == i % 7 then return a, b end
      if a * b == i % 11 then error("inside", 0) end
    end
  end
end)
case("errors", function(i)
  local a <close> = guard("a", i % 7 == 0 and fail or nil)
  do
    local b <close> = guard("b", i % 5 == 0 and fail or nil)
    local c <close> = guard("c", i % 3 == 0 and fail or nil)
    if i % 2 == 0 then error("first", 0) end
  end
  return "end"
end)
case("not closable", function(i)
  local a <close> = guard("a")
  local b <close> = i % 3 == 0 and {} or false
  return i % 2
end)
case("coroutines", function(i)
  local function inner(depth)
    local a <close> = guard("d" .. depth, depth == i % 7 and coroutine.isyieldable or nil)
    if depth == 0 then
      for k = 1, 3 do local b <close> = guard("k" .. k); coroutine.yield(k) end
      error("dead", 0)
    end
    pcall(note, "p")
    return (inner(depth - 1))
  end
  local co = coroutine.create(inner)
  for _ = 1, i % 5 + 1 do coroutine.resume(co, 2) end
  note("closing")
  return coroutine.close(co)
end)
case("yields while closing", function(i)
  local co = coroutine.create(function()
    local a <close> = guard("a")
    do
      local b <close> = guard("b", coroutine.yield)
      local c <close> = guard("c", coroutine.yield)
    end
    local d <close> = guard("d", function() if coroutine.isyieldable() then coroutine.yield() end end)
    return "x", "y"
  end)
  for _ = 1, i % 3 + 2 do note(tostring(select(2, coroutine.resume(co)))) end
  return coroutine.close(co)
end)
case("assigned by a debugger", function(i)
  local a <close> = i % 2 == 0 and guard("a") or nil
  if i % 50 < 2 then debug.setlocal(1, 2, guard("other")) end
  if i % 50 == 2 then debug.setlocal(1, 2, nil); debug.setlocal(1, 2, guard("back")) end
  return i % 3
end)
Setting = 0
case("invalidated while closing", function(i)
  local a <close> = guard("a")
  do local b <close> = guard("b", function() if i == 2500 then Setting = 1 end end) end
  local c <close> = guard("c", function() if i == 2900 then Other = 1 end end)
  return Setting, Other
end)

for _, it in ipairs(cases) do
  for i = 1, 3000 do
    local results = table.pack(pcall(it[2], i))
    for k = 1, results.n do note((tostring(results[k]):gsub("^.*lua:%d+: ", ""))) end
    local text = flush()
    if i > 2996 then print(it[1], text) end
  end
  print(digest)
end

local function leave(depth, exits)
  local a <close> = exits and setmetatable({}, { __close = function() print("closed", depth) end }) or guard("a")
  if depth > 0 then leave(depth - 1, exits) elseif exits then os.exit(0, true) end
end
for i = 1, 30000 do leave(2, false); flush() end
leave(2, true)
