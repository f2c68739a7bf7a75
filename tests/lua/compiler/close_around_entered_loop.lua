-- Code for a loop may cover the declaration of a variable that is to be closed. The variable survives.
local closed = 0
local closing = { __close = function() closed = closed + 1 end }
local function resource() return setmetatable({}, closing) end
local function once(_, i) if i < 1 then return i + 1 end end

local function check(name, body)
  closed = 0
  print(name, pcall(body), closed)
end

check("numeric for", function()
  for _ = 1, 3000 do local _ <close> = resource() for _ = 1, 2 do break end end
end)
check("two in a while", function()
  local i = 0
  while i < 3000 do
    local _ <close> = resource()
    local _ <close> = resource()
    i = i + 1
    for _ = 1, 2 do break end
  end
end)
check("closing value", function()
  for _ = 1, 3000 do for _ in once, nil, 0, resource() do for _ = 1, 2 do break end break end end
end)

-- With a cycle that has two ways in, the inner loop's code covers the outer loop.
local function irreducible(at_the_end)
  local n = 0
  if at_the_end then goto second end
  ::first:: n = n + 1
  ::second:: if n < 2 then goto first end
  for round = 1, 3 do
    local _ <close> = resource()
    for i = 1, 5000 do if round == 3 and i == 5000 then at_the_end() end end
  end
end
check("return", function() irreducible(function() end) end)
check("error", function() irreducible(error) end)
check("coroutine.close", function()
  local thread = coroutine.create(irreducible)
  coroutine.resume(thread, coroutine.yield)
  assert(coroutine.close(thread))
end)
closing.__close = function() print("closed") end
irreducible(function() os.exit(true, true) end)
