-- Warm code: 120 functions run 12,000 times each.
local template = [[
local function note(list, kind, value) list[#list + 1] = { kind = kind, value = value } end
return function(node, scope)
  local notes = {}
  if node.kind == "name" then note(notes, "use", scope[node.text] or N)
  elseif node.kind == "number" then note(notes, "constant", node.value + N)
  else for _, child in ipairs(node) do note(notes, child.kind, child.value or #child.text) end end
  return notes
end]]
local rules = {}
for i = 1, 120 do rules[i] = load((template:gsub("N", i)))() end
local a, b, c = { kind = "name", text = "x" }, { kind = "number", value = 2 }, { kind = "name", text = "yy" }
local nodes, scope, sum = { a, b, c, { kind = "call", a, b } }, { x = 1 }, 0
for round = 1, 12000 do
  for i = 1, #rules do sum = sum + rules[i](nodes[(round + i) % 4 + 1], scope)[1].value end
end
print(sum)
