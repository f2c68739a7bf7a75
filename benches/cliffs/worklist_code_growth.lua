-- Four modules each have a worklist function with many branches, whose lists escape.
local template = [[
local nodes, seen, stamp = ..., {}, 0
local function clone(marks) local c = {} for i = 1, #marks do c[i] = marks[i] end return c end
local function spread(items, now)
  stamp = stamp + 1
  local out, n, todo, top = {}, 0, {}, 0
  for i = 1, #items do top = top + 1; todo[top] = items[i] end
  while top > 0 do
    local item = todo[top]; top = top - 1
    local node, marks = item[1], item[2]
    if seen[node.id] ~= stamp then
      seen[node.id] = stamp
      if node.opens then marks = clone(marks); marks[1] = now end
      if node.closes then marks = clone(marks); marks[2] = now end
      n = n + 1; out[n] = { node, marks }
      local links = node.links
      for i = 1, #links do top = top + 1; todo[top] = { links[i], marks } end
    end
  end
  return out
end
return function(start, steps)
  local live, total = spread({ { nodes[start], { 0, 0 } } }, 0), 0
  for now = 1, steps do
    local moved, n = {}, 0
    for i = 1, #live do
      local item = live[i]
      if (item[1].id + now) % 3 ~= 0 then n = n + 1; moved[n] = { item[1].after, item[2] } end
    end
    if n == 0 then break end
    live = spread(moved, now)
    for i = 1, #live do total = total + live[i][2][1] end
  end
  return total
end]]
local nodes = {}
for i = 1, 24 do nodes[i] = { id = i, links = {}, opens = i % 5 == 0, closes = i % 7 == 0 } end
for i, node in ipairs(nodes) do
  node.after = nodes[i * 7 % 24 + 1]
  if i % 4 ~= 0 then node.links[1] = nodes[i % 24 + 1] end
  if i % 6 == 1 then node.links[2] = nodes[(i + 9) % 24 + 1] end
end
local sum = 0
for _ = 1, 4 do -- four such modules in one program
  local walk = load(template)(nodes)
  for i = 1, 6000 do sum = sum + walk(i % 24 + 1, i % 4 + 1) end
end
print(sum)
