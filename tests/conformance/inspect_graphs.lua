-- Prints generated graphs of tables, with sharing, cycles, metatables and odd keys.
-- needs: inspect from lua-inspect
local inspect = require("inspect")
local samples = require("support.samples")

local random, digest = samples.generator(2), samples.digest

local keys = { "a", "end", "two words", "_x1", "1st", true, 2.5, -3, 100, "\n" }
local leaves = { 0, -7, 1.5, 1e100, 2 ^ 53, "text", "it's", 'say "so"', "\a\b\0001", "", true, print, type }

local function graph(size)
  local nodes = {}
  for i = 1, size do nodes[i] = {} end
  local function any() return random(3) == 1 and nodes[random(size)] or leaves[random(#leaves)] end
  for _, node in ipairs(nodes) do
    for i = 1, random(4) - 1 do node[i] = any() end
    for _ = 1, random(4) do node[keys[random(#keys)]] = any() end
    if random(6) == 1 then setmetatable(node, nodes[random(size)]) end
  end
  return nodes[1]
end

local function censor(item, path)
  if type(item) == "string" and path[#path] ~= inspect.KEY then return item:upper() end
  return item
end

local sum = 0
for round = 1, 300 do
  local root = graph(random(8))
  local flat = inspect(root, { newline = " ", indent = "", depth = random(5) })
  sum = digest(inspect(root) .. flat .. inspect(root, { process = censor }), sum)
  if round % 25 == 0 then print(round, sum, flat) end
end
print(inspect(graph(6)))
print(inspect(nil), inspect(0 / 0 ~= 0 / 0), inspect(math.mininteger), inspect(coroutine.create(print)))
