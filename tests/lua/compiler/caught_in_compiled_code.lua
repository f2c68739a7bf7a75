-- Errors pass through compiled frames, and are caught in them with each number of results.
local digest = 0
local function note(...)
  local text = select("#", ...) .. ":"
  for i = 1, select("#", ...) do text = text .. tostring((select(i, ...))):gsub("^.*lua:", "") .. "," end
  for i = 1, #text do digest = (digest * 31 + text:byte(i)) % 1000000007 end
  return text
end

local function work(i, box)
  box.n = box.n + 1
  local kind = i % 8
  if kind == 0 then error("level one") end
  if kind == 1 then error("level two", 2) end
  if kind == 2 then return box.missing.field end
  if kind == 3 then return math.abs(i) // (kind - 3) end
  if kind == 4 then return box.missing() end
  if kind == 5 then return i, box.n, nil end
  if kind == 6 then assert(false, "asserted") end
end
local function through(depth, i, box)
  if depth == 0 then return work(i, box) end
  local a, b = through(depth - 1, i, box)
  box.n = box.n + 10
  return a, b
end
local function forward(...) return pcall(...) end

local ways = {
  function(i, box) pcall(work, i, box) end,
  function(i, box) local ok, a, b, c = pcall(work, i, box); return ok, a, b, c end,
  function(i, box) return pcall(work, i, box) end,
  function(i, box) return note(pcall(through, 3, i, box)) end,
  function(i, box) return pcall(pcall, work, i, box) end,
  function(i, box) return forward(work, i, box) end,
  function(i, box) return pcall(forward, table.unpack({ work, i, box }, 1, i % 4)) end,
  function(i, box) return xpcall(function() return pcall(work, i, box), work(i + 1, box) end, note) end,
  function(i, box)
    local point = { x = i }
    local ok = pcall(function() point.x = -1; work(i, box); point.x = -2 end)
    return ok, point.x
  end,
  function(i, box)
    return pcall(function() for k = i, i + 5 do if k % 8 < 5 then work(k + 5, box) end end end)
  end,
}
for _, way in ipairs(ways) do
  for i = 1, 12000 do
    local box = { n = 0 }
    local text = note(way(i, box)) .. note(box.n)
    if i > 11992 then print(text) end
  end
  print(digest)
end

print(note(pcall(function()
  local sum = 0
  for i = 1, 1e6 do sum = sum + (i < 500000 and 1 or error(sum)) end
end)))
for i = 1, 100000 do pcall(i < 100000 and error or os.exit, 0) end
print("not reached")
