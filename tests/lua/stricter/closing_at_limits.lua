-- Every variable is closed, whichever limit a recursion reaches.
local pending = 0
local function release(depth)
  if depth > 0 then release(depth - 1) else pending = pending - 1 end
  return nil
end
local guard = setmetatable({}, { __close = function() release(8) end })

-- Large frames reach the limit sooner.
local padding = "local " .. ("_, "):rep(12) .. "_"
local deep = load([[
  local guard, open = ...
  local function deep(n)
    local variable <close> = guard
    open()
    ]] .. padding .. [[

    if n == 0 then return 0 end
    return 1 + deep(n - 1)
  end
  return deep
]])(guard, function() pending = pending + 1 end)

local function through_library(n)
  local variable <close> = guard
  pending = pending + 1
  if n ~= 0 then string.gsub("a", "a", function() through_library(n - 1) end) end
end

local function through_coroutines(n)
  local variable <close> = guard
  pending = pending + 1
  if n ~= 0 then coroutine.wrap(through_coroutines)(n - 1) end
end

local function through_pcall(n)
  local variable <close> = guard
  pending = pending + 1
  if n ~= 0 and not pcall(through_pcall, n - 1) then error(false) end
end

local function check(recurse)
  pending = 0
  print(pcall(recurse, -1) == false, pending)
  print(xpcall(recurse, function() return "handled" end, -1) == false, pending)
  print(coroutine.wrap(pcall)(recurse, -1) == false, pending)
  local dying = coroutine.create(recurse)
  coroutine.resume(dying, -1)
  print(coroutine.close(dying) == false, pending)
end

for _, recurse in ipairs { deep, through_library, through_coroutines, through_pcall } do
  check(recurse)
  for _ = 1, 500 do recurse(2) end
  check(recurse)
end

-- Closing on the way down leaves the message handler its room.
local quiet = setmetatable({}, { __close = function() end })
local descend = load([[
  local quiet = ...
  local function descend()
    ]] .. padding .. [[

    do local variable <close> = quiet end
    return 1 + descend()
  end
  return descend
]])(quiet)
print(xpcall(descend, function() release(100) return "handled" end))
