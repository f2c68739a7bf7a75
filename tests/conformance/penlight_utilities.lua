-- Uses Penlight's classes, containers, iterators, parsers and templates.
-- needs: pl.class from lua-penlight
local class, List, Set = require("pl.class"), require("pl.List"), require("pl.Set")
local OrderedMap, array2d = require("pl.OrderedMap"), require("pl.array2d")
local tablex, stringx, seq = require("pl.tablex"), require("pl.stringx"), require("pl.seq")
local lexer, pretty, template = require("pl.lexer"), require("pl.pretty"), require("pl.template")
local func, permute, sip = require("pl.func"), require("pl.permute"), require("pl.sip")
local comprehension, utils, xml = require("pl.comprehension"), require("pl.utils"), require("pl.xml")
local samples = require("support.samples")

local random, digest = samples.generator(4), samples.digest

-- Prints a digest of the results of many calls, and the last result in full.
local function repeated(name, times, step)
  local sum, text = 0, ""
  for round = 1, times do
    text = tostring(step(round))
    sum = digest(text, sum)
  end
  print(name, sum, text)
end

local function numbers(count) return List.range(count):map(function() return random(50) end) end

local Shape = class()
function Shape:_init(name) self.name = name end
function Shape:__tostring() return ("%s of %.2f"):format(self.name, self:area()) end
function Shape:__lt(other) return self:area() < other:area() end
local Box = class(Shape)
function Box:_init(w, h) self:super("box"); self.w, self.h = w, h end
function Box:area() return self.w * self.h end
local Square = class(Box)
function Square:_init(side) self:super(side, side); self.name = "square" end
local Disc = class(Shape)
function Disc:_init(r) self:super("disc"); self.r = r end
function Disc:area() return math.pi * self.r ^ 2 end

repeated("class", 500, function()
  local shapes = List({ Box(random(9), random(9) + 0.01), Square(random(9)), Disc(random(5)) })
  return shapes:sort():map(tostring):join("; ") .. tostring(shapes[1]:is_a(Box))
end)

repeated("List", 400, function()
  local list = numbers(12):append(7):insert(3, 99):extend({ 1, 2 })
  local even = list:filter(function(n) return n % 2 == 0 end)
  list:remove(random(10))
  return List({ list:slice(2, -3), even:reverse(), list:reduce("+"), list:count(7), list:sorted(">") })
end)

repeated("Set", 300, function()
  local a, b = Set(numbers(15)), Set(numbers(15))
  return List({ a + b, a * b, a - b, a ^ b }):map(function(set) return List(Set.values(set)):sort() end)
end)

repeated("OrderedMap", 200, function()
  local map = OrderedMap()
  for n in numbers(12):iter() do map:set("k" .. n % 9, n > 8 and n or nil) end
  local before = tostring(map)
  return before .. tostring(map:sort())
end)

repeated("tablex", 300, function()
  local nested = { list = { random(9), { random(9) } }, inner = { deep = { random(3) } } }
  local copy = tablex.deepcopy(nested)
  copy.inner.deep[1] = 2
  local merged = tablex.merge(tablex.index_map({ "x", "y" }), { y = random(9), z = 0.5 }, true)
  local zipped = tablex.zip({ 1, 2 }, tablex.map2("*", { random(9), 2.5 }, { 3, random(9) }))
  return pretty.write({ tablex.deepcompare(nested, copy), merged, zipped }, "")
end)

repeated("stringx", 300, function(round)
  local text = "  " .. numbers(6):join(" of the ") .. "\tend " .. round .. "\n"
  local before, _, after = stringx.partition(text, "the")
  return table.concat({
    stringx.title(stringx.strip(text)), stringx.center(before, 30, "*"), stringx.count(after, "of"),
    stringx.split(text):join("|"), stringx.expandtabs(text, 4), stringx.shorten(text, 15),
    stringx.replace(text, "of", "%", 2), stringx.quote_string(text),
  }, "/")
end)

repeated("seq", 200, function()
  local squares = seq.map(function(n) return n * n end, seq.filter(seq.list(numbers(30)), seq.greater_than(10)))
  return List(seq.copy(seq.take(squares, 8))):join(",") .. seq.sum(seq.range(1, random(40)))
end)

repeated("array2d", 100, function()
  local grid = array2d.product(function(a, b) return a * b % 7 end, numbers(4), numbers(5))
  return pretty.write({ array2d.transpose(grid), array2d.reduce_rows("+", grid) }, "")
end)

repeated("permute", 10, function()
  local orders = List()
  for order in permute.order_iter(numbers(5)) do orders:append(table.concat(order, "-")) end
  return #orders .. " " .. orders[77]
end)

repeated("lexer", 100, function(round)
  local source = ("local t = {0x%x, %d.5e3, 'a\\'b', [[long]]} -- note\nreturn #t ~= %d"):format(round, random(99), random(9))
  local tokens = List()
  for kind, value in lexer.lua(source) do tokens:append(kind .. ":" .. tostring(value)) end
  return tokens:join(" ")
end)

repeated("template", 100, function()
  local text = "# for i, n in ipairs(items) do\n$(i): $(n * scale)\n# end\n"
  return template.substitute(text, { ipairs = ipairs, items = numbers(3), scale = 0.25 })
end)

repeated("pretty.read", 100, function()
  local value, message = pretty.read(("{ a = %d, { 'x', %s } }"):format(random(9), random(4) == 1 and "=" or "true"))
  return message or pretty.write(value, "")
end)

repeated("generated functions", 100, function()
  local triples = comprehension.new(_G)("x * 3 for x if x % 2 == 1")(numbers(8))
  local scaled = tablex.imap(func.I(func._1 * 2 + random(9)), triples)
  return List(scaled):map(utils.string_lambda("|x| x // 4")):join(",")
end)

repeated("sip", 100, function()
  local found = {}
  local matched = sip.match("$v{name} = $d{count} $q{label}", ("total = %d 'apples'"):format(random(99)), found)
  return pretty.write({ matched, found }, "")
end)

repeated("xml", 100, function()
  local source = ("<a id='%d'><b>x &amp; %d</b><c/><b>y</b></a>"):format(random(9), random(9))
  local document = xml.parse(source, false, true)
  document:add_direct_child(xml.elem("d", tostring(#document:get_elements_with_name("b"))))
  return xml.tostring(document, "", " ")
end)

print(pcall(tablex.map, "no such operator", {}))
print(pcall(stringx.split, 5))
print(pcall(List.range, 1, "x"))
