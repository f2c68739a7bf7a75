-- Array parts that compiled code starts: beside a hash part, with nil, and from `{...}`.
local function put(t, key, value) t[key] = value end
local function pack(...) return { [3] = "keyed", ... } end
local function list(...) return { ... } end

local function describe(t)
  local count = 0
  for _ in pairs(t) do count = count + 1 end
  return count .. ":" .. tostring(t[1]) .. tostring(t[2]) .. tostring(t[3]) .. tostring(t[5])
end

local seen, order = {}, {}
local function note(text)
  if not seen[text] then order[#order + 1] = text end
  seen[text] = (seen[text] or 0) + 1
end

for i = 1, 6000 do
  local t = {}
  if i % 7 == 0 then put(t, 2, "b") put(t, 5, "e") end
  if i % 3 == 0 then put(t, 1, i % 11 ~= 0 and "a" or nil) end
  if i % 15 == 0 and t[1] then for k = 2, 6 do put(t, k, k) end note(tostring(#t)) end
  note(describe(t))
  note(describe(pack(1, 2)))
  note(describe(list(1, i < 5000 and 2 or nil)))
  note(describe(list(nil, 2, 3)))
end
for _, text in ipairs(order) do print(text, seen[text]) end
