-- needs: core
-- An __index function that is looking up a method meets a new type. The call that waits
-- for it must still get its receiver, which is a temporary or a local with no later use.
local weight, lookups = 1, 0
local methods = {}
function methods:get() return self.v end
local Meta = { __index = function(_, key)
  lookups = lookups + weight
  return methods[key]
end }

local function make(v) return setmetatable({ v = v }, Meta) end
local function of_temporary(i) return 1 + make(i):get() end
local function of_local(i)
  local o = make(i)
  return 2 + o:get()
end

for _, f in ipairs({ of_temporary, of_local }) do
  weight, lookups = 1, 0
  local sum = 0
  for i = 1, 30000 do sum = sum + f(i) end
  weight = 0.5
  print(sum, f(7), lookups)
end
