-- Computed string keys: t[k] on small maps and on a chain of scopes.
local names = { "alpha", "beta", "gamma", "delta", "count", "total", "index", "limit" }
local outer = { vars = {} }
local inner = { vars = {}, parent = outer }
for i, name in ipairs(names) do (i % 2 == 0 and outer or inner).vars[name] = i end
local function find(scope, name)
  while scope.vars[name] == nil do scope = scope.parent end
  return scope.vars
end
for i = 1, 6000000 do
  local name = names[i % 8 + 1]
  local vars = find(inner, name)
  vars[name] = (vars[name] + i) % 1000
end
print(inner.vars.alpha, outer.vars.limit)
