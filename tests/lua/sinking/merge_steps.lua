-- A result that is Ok or Err, carried through an inner loop over checks, and a default object.
local Ok, Err = {}, {}
Ok.__index, Err.__index = Ok, Err
local function ok(v) return setmetatable({ v = v }, Ok) end
local function err(code) return setmetatable({ code = code }, Err) end
function Ok:check(limit) if self.v.n % limit == 0 then return err(limit) end return ok({ n = self.v.n + limit }) end
function Err:check() return self end
function Ok:get() return self.v end
function Err:get() return nil end
local limits, default = { 7, 11, 5, 13 }, { n = -1 }

local function run(count)
  local sum = 0
  for i = 1, count do
    local r = ok({ n = i })
    for _, limit in ipairs(limits) do r = r:check(limit) end
    sum = sum + (r:get() or default).n
  end
  return sum
end
print(run(tonumber(arg[1]) or 400000))
