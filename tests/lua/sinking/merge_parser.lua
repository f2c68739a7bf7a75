-- Merges of results that carry a message, passed up through early returns.
local function ok(value, rest) return { ok = true, value = value, rest = rest } end
local function fail(message, at) return { ok = false, error = { message = message, at = at } } end
local text = "12+7*x9-33+4 5/81+0-2*66"

local function digit(at)
  local byte = text:byte(at)
  if not byte then return fail("end", at) end
  if byte < 48 or byte > 57 then return fail("digit", at) end
  return ok(byte - 48, at + 1)
end

local function number(at)
  local first = digit(at)
  if not first.ok then return first end
  while true do
    local more = digit(first.rest)
    if not more.ok then return first end
    first = ok(first.value * 10 + more.value, more.rest)
  end
end

local function sum(at)
  local left = number(at)
  if not left.ok then return left end
  if text:byte(left.rest) ~= 43 then return fail("plus", left.rest) end
  local right = number(left.rest + 1)
  if not right.ok then return right end
  return ok(left.value + right.value, right.rest)
end

local total = 0
for i = 1, tonumber(arg[1]) or 400000 do
  local r = sum(i % 25 + 1)
  total = total + (r.ok and r.value or #r.error.message + r.error.at)
end
print(total)
