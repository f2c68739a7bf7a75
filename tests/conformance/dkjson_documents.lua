-- Encodes and decodes generated documents, and decodes damaged ones.
-- needs: dkjson from lua-dkjson
local json = require("dkjson")
local samples = require("support.samples")

local random, digest = samples.generator(1), samples.digest

local keys = { "id", "name", "tags", "size", "owner", "näme", 'quo"te', "next" }
local pieces = { "plain", "tab\t", "line\n", "back\\slash", "\0\1\31", "é", "€", "😀", "\u{2028}", "/" }

local function generate(depth)
  local kind = random(depth > 0 and 9 or 6)
  if kind == 1 then return json.null end
  if kind == 2 then return random(2) == 1 end
  if kind == 3 then return (random(2001) - 1001) * 7 ^ random(3) end
  if kind == 4 then return (random(2001) - 1001) << random(40) end
  if kind == 5 then return random(100000) / 64 end
  if kind == 6 then return pieces[random(#pieces)] .. pieces[random(#pieces)] end
  local made = {}
  for i = 1, random(6) - 1 do made[kind == 7 and i or keys[random(#keys)]] = generate(depth - 1) end
  return made
end

local sum, errors = 0, 0
for round = 1, 600 do
  local options = { keyorder = keys, indent = round % 3 == 0 }
  local text = json.encode({ generate(4), generate(4) }, options)
  local value, after = json.decode(text, 1, json.null)
  local again = json.encode(value, { keyorder = keys })
  sum = digest(text .. again, sum + after)
  if round % 60 == 1 then print(round, sum, again) end

  local cut = random(#text)
  local damaged = text:sub(1, cut - 1) .. ("]}:\"x,"):sub(random(6)):sub(1, 1) .. text:sub(cut + 1)
  local _, position, message = json.decode(damaged)
  if message then
    errors = errors + 1
    sum = digest(message, sum + position)
    if errors % 40 == 0 then print(position, message) end
  end
end
print("digest", sum, "errors", errors)

for _, text in ipairs({
  [["\ud83d\ude00 \u00e9 \u0000"]], "/* comment */ [1, // another\n 2]", "1e308", "-0.0", "1E-5",
  "9007199254740993", "[1,", '{"a" 1}', "nul", "", '"open', "\239\187\191[true]",
}) do
  local value, position, message = json.decode(text)
  print(json.encode(value), position, message)
end

local Point = { __tojson = function(p) return ("[%d,%d]"):format(p.x, p.y) end }
local points = {}
for i = 1, 200 do points[i] = setmetatable({ x = i, y = -i * i }, Point) end
print(digest(json.encode(points), 0))

local cycle = {}
cycle[1] = cycle
print(pcall(json.encode, cycle))
print(pcall(json.encode, { print }))
print(json.encode({ 1 / 0, -1 / 0, 0 / 0, math.maxinteger, math.mininteger }))
print(json.encode({ print, cycle }, { exception = function(reason) return '"' .. reason .. '"' end }))
