-- Carried objects that swap on some iterations, replaced by an inner loop: Euclid on records.
local function row(r, s, t) return { r = r, by = { s = s, t = t } } end
local function inverse(a, m)
  local old, new = row(a, 1, 0), row(m, 0, 1)
  if old.r < new.r then old, new = new, old end
  while new.r ~= 0 do
    local q = old.r // new.r
    old, new = new, row(old.r - q * new.r, old.by.s - q * new.by.s, old.by.t - q * new.by.t)
  end
  return old
end
local best, sum = row(0, 0, 0), 0
for i = 1, tonumber(arg[1]) or 100000 do
  local g = inverse(i * 7919 % 20011, 10007)
  if g.by.s > best.by.s or i % 5 == 0 then best = g end
  sum = sum + g.r + best.by.t
end
print(sum, best.r)
