function edited(edit, list, ...) return list, edit(list, ...) end
function proxy(list)
  return setmetatable({}, { __index = list, __newindex = list, __len = function() return #list end }), list
end
function through_proxy(edit, list, ...)
  local outer, inner = proxy(list)
  return inner, (edit(outer, ...))
end

-- Equal keys must come out in the reference implementation's order.
function sorted_with_ties(count)
  local records, order = {}, {}
  for id = 1, count do records[id] = { id = id, key = id * 7919 % 13 } end
  table.sort(records, function(a, b) return a.key < b.key end)
  for index, record in ipairs(records) do order[index] = record.id end
  return table.concat(order, " ")
end

require "show" [==[
edited(table.insert, {1, 2}, 3)
edited(table.insert, {1, 2, 3, 4}, 1, 0)
edited(table.insert, {1, 2}, 3, 9)
table.insert({}, 2, 0)
table.insert({})
table.insert(nil, 1)
edited(table.remove, {1, 2, 3}, 1)
edited(table.remove, {[0] = "zero"})
edited(table.remove, {1}, 2)
table.remove({1}, 3)
through_proxy(table.insert, {1, 2}, 1, 0)
through_proxy(table.remove, {1, 2, 3}, 2)
through_proxy(table.sort, {3, 1, 2, 5, 4})
table.move({1, 2, 3}, 1, 3, 2), table.move({1, 2, 3}, 2, 3, 1), table.move({1, 2}, 1, 2, 3, {})
table.move({}, 0, math.maxinteger, 1)
table.move({}, 1, 2, math.maxinteger)
table.concat({1, 2.5, "x"}, "-"), table.concat({1, 2, 3}, ",", 2), table.concat({}, "x"), table.concat(proxy {1, 2}, "+")
table.concat({1, {}})
table.pack(1, nil, 3), table.pack()
table.unpack({1, 2, 3}, -1, 4)
table.unpack({}, 1, 1e8)
table.unpack({}, math.mininteger, math.maxinteger)
edited(table.sort, {3, -1, 2}), edited(table.sort, {0.5, -1.5, -0.25, 1/0}), edited(table.sort, {"b", "ab", "", "a"})
edited(table.sort, {1, 2.5, 2, 1 << 60}, nil)
table.sort({1, "a"})
table.sort({1, 2, 3, 4, 5}, function() return true end)
table.sort({1, 2}, 1)
sorted_with_ties(150)
#{1, nil, 3}, #{nil}, #edited(rawset, {1}, 3, true), #edited(rawset, {}, 2, true)
math.floor(-2.5), math.floor(-0.0), math.ceil(2.1), math.floor(1e100), math.floor("3.7"), math.floor(2^62)
math.abs(math.mininteger), math.abs(-0.0), math.fmod(-7, 2), math.fmod(7, -2.5), math.fmod(math.mininteger, -1)
math.fmod(1, 0)
math.modf(-3.5)
math.modf(1/0)
math.modf(5)
math.max(1, 2.5, 2), math.min(1, 1.0), math.max(1.0, 1)
math.max()
math.max(1, "x")
math.max("a", "b")
math.tointeger(3.0), math.tointeger(3.5), math.tointeger("8"), math.tointeger({}), math.type(1), math.type(1.0), math.type("1")
math.log(8, 2), math.log(100, 10), math.log(9, 3), math.exp(0), math.sqrt(2), math.atan(1, -1), math.deg(math.pi)
math.ult(1, -1), math.pow(2, 10), math.ldexp(1, 4), math.frexp(12)
math.randomseed(42)
math.random(0), math.random(), math.random(10), math.random(-5, 5), math.random(math.mininteger, math.maxinteger)
math.random(2, 1)
math.random(-1)
math.random(1, 2, 3)
math.randomseed(1.5)
]==]
