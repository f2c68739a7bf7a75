-- A long-lived cache with some eviction, beside short-lived requests that are built the same way.
local function pair(a, b) return { a = a, b = b } end

local function serve(requests, capacity)
  local cache, recent, seed, hits = {}, {}, 99, 0
  for key = 1, capacity do cache[key] = false end
  for i = 1, requests do
    seed = seed * 16807 % 2147483647
    for j = 1, 4 do recent[(i + j) % 16 + 1] = pair(i, j) end
    local key = seed % capacity + 1
    local entry = cache[key]
    if entry and seed % 5 ~= 0 then
      hits = hits + entry.span.b - entry.span.a
    else
      cache[key] = { key = key, span = pair(i, i + 1), tags = { i, seed } }
    end
  end
  return hits
end

print(serve(600000, 200000))
