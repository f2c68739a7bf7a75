-- Nested temporaries that pass through varargs, `table.unpack` and a protected call.
local function tuple(...) return { ... } end
local function swap(t) local a, b = table.unpack(t) return tuple(b, a) end
local function span(t) return t[1].at - t[2].at end

local function run(count)
  local sum = 0
  for i = 1, count do
    local ok, length = pcall(span, swap(tuple({ at = i % 10 }, { at = i % 100 })))
    if ok then sum = sum + length end
  end
  return sum
end

print(run(tonumber(arg[1]) or 400000))
