-- Builds a parser with commands, then parses generated command lines, most of them wrong.
-- needs: argparse from lua-argparse
local argparse = require("argparse")
local samples = require("support.samples")

local random = samples.generator(3)

local function show(value)
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  for key, item in pairs(value) do parts[#parts + 1] = key .. "=" .. show(item) end
  table.sort(parts)
  return "{" .. table.concat(parts, " ") .. "}"
end

local function make()
  local parser = argparse("shelf", "Keeps track of books.", "See the manual for more.")
  parser:command_target("command"):help_max_width(60)
  parser:flag("-v --verbose", "Say more; repeat it to hear even more than that."):count("0-3")
  parser:option("-c --config", "Settings file.", "shelf.conf")
  parser:mutex(parser:flag("--color"), parser:flag("--plain"))

  local add = parser:command("add a", "Add books.")
  add:argument("titles", "What to add."):args("+")
  add:option("-n --copies", "How many.", "1"):convert(tonumber)
  add:option("-t --tag", "A label."):count("*")

  local list = parser:command("list", "List books.")
  list:argument("pattern"):args("?")
  list:option("--sort", "The order."):choices({ "title", "year" })
  list:option("--between"):args(2):argname({ "<from>", "<to>" }):convert(tonumber)
  list:flag("--all"):action(function(args) args.limit = math.huge end)
  return parser, add, list
end

local parser, add, list = make()
print(parser:get_help())
print(add:get_help())
print(list:get_usage())

local global = { "-v", "-vv", "--color", "--plain", "-cother", "--config=x", "--verbos" }
local commands = { "add", "a", "list", "list", "add", "lisst" }
local words = {
  "dune", "emma", "-n", "3", "-n2.5", "--copies=many", "-t", "old", "--tag=new", "--sort", "year",
  "--between", "1900", "2000", "--all", "--", "-x",
}

local accepted = 0
for round = 1, 600 do
  if round % 20 == 0 then parser = make() end
  local line = {}
  for i = 1, random(3) - 1 do line[i] = global[random(#global)] end
  line[#line + 1] = commands[random(#commands)]
  for _ = 1, random(4) - 1 do line[#line + 1] = words[random(#words)] end
  local ok, result = parser:pparse(line)
  accepted = accepted + (ok and 1 or 0)
  print(table.concat(line, " "), ok, show(result))
end
print("accepted", accepted)
