-- Cyclic temporaries: a node appends its children to a list, and each child points back.
local Node = {}
Node.__index = Node
function Node.new(weight) return setmetatable({ weight = weight, children = {} }, Node) end
function Node:adopt(child)
  child.parent = self
  self.children[#self.children + 1] = child
end
function Node:share() return self.weight * 100 // self.parent.weight end

local function run(count)
  local seed, sum = 3, 0
  for _ = 1, count do
    seed = seed * 16807 % 2147483647
    local root = Node.new(seed % 50 + 50)
    root:adopt(Node.new(seed % 7))
    root:adopt(Node.new(seed % 23))
    for _, child in ipairs(root.children) do sum = sum + child:share() end
  end
  return sum
end

print(run(tonumber(arg[1]) or 400000))
