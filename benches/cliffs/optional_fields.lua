-- Records with three optional fields have eight shapes, with x, y and life in the same slots in all.
-- With the argument "control", the constructor names every field; with "two", only two fields are optional.
local all = {}
for i = 1, 1000 do
  local e = arg[1] == "control" and { x = 0.5, y = 0.5, life = i, mass = false, sprite = false, sound = false }
    or { x = 0.5, y = 0.5, life = i }
  if i % 2 == 0 then e.mass = 1 end
  if i % 3 == 0 then e.sprite = "s" end
  if i % 5 == 0 and arg[1] ~= "two" then e.sound = "t" end
  all[i] = e
end
for _ = 1, 12000 do
  for i = 1, #all do local e = all[i]; e.x = e.x + 0.25; e.y = e.y + e.x; e.life = e.life - 1 end
end
print(("%.2f %d"):format(all[7].y, all[30].life))
