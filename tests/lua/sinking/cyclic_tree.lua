-- Cyclic temporaries: a depth found by climbing parents, and children put in by `table.insert`.
local function node(value, parent)
  local n = { value = value, parent = parent, children = {} }
  if parent then table.insert(parent.children, n) end
  return n
end
local function path(n)
  local sum = 0
  while n do sum, n = sum + n.value, n.parent end
  return sum
end
local function run(count)
  local sum = 0
  for i = 1, count do
    local root = node(i % 3)
    local left, right = node(i % 5, root), node(i % 7, root)
    local leaf = node(1, i % 2 == 0 and left or right)
    sum = sum + path(leaf) + #root.children + #left.children
  end
  return sum
end
print(run(tonumber(arg[1]) or 200000))
