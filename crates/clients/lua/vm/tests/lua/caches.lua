-- Each function is one site, which must notice every change behind its cache.
local function get(t) return t.x end
local function set(t, v) t.x = v end
local function at(t, k) return t[k] end
local function put(t, k, v) t[k] = v end
local function length(t) return #t end
local function equal(a, b) return a == b end

local function exercise()
  local base = { x = "base" }
  local class = setmetatable({}, { __index = base })
  local meta = { __index = class }
  local object, other = setmetatable({}, meta), setmetatable({}, meta)
  local function expect(value) for _ = 1, 3 do assert(get(object) == value and at(object, "x") == value) end end
  expect("base")
  set(class, "class") expect("class")
  set(object, "own") expect("own")
  set(object, nil) expect("class")
  meta.__index = function() return "function" end expect("function")
  meta.__index = nil expect(nil)

  local stored
  for _ = 1, 3 do set(object, 1) set(object, nil) put(object, 1, 1) put(object, 1, nil) end
  meta.__newindex = function(_, _, value) stored = value end
  set(object, 2) assert(stored == 2)
  put(object, 1, 3) assert(stored == 3 and next(object) == nil)

  for _ = 1, 3 do assert(length(object) == 0 and not equal(object, other)) end
  meta.__len, meta.__eq = count, count
  assert(length(object) == 2 and equal(object, other))
end

exercise()
-- Again, once the sites are megamorphic.
for i = 1, 8 do
  local t = setmetatable({ ["key" .. i] = i }, { __index = {} })
  assert(get(t) == nil and at(t, "x") == nil and length(t) == 0 and not equal(t, {}))
  set(t, i) put(t, 1, i)
  assert(get(t) == i)
end
exercise()

local dictionary = {}
for i = 1, 300 do dictionary["key" .. i] = i end
for i = 1, 3 do set(dictionary, i) assert(get(dictionary) == i) end
for i = 1, 3 do assert(get(_ENV) == (i > 1 and i - 1 or nil)) set(_ENV, i) end
assert(length(setmetatable({ 1, 2 }, { __mode = "k" })) == 2)
