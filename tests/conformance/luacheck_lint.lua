-- Lints installed source, as it is and with lines taken out, and source with known faults.
-- needs: luacheck from lua-check
-- needs: dkjson from lua-dkjson
-- needs: inspect from lua-inspect
-- needs: pl.List from lua-penlight
local luacheck = require("luacheck")

local function source_of(module)
  local file <close> = assert(io.open(assert(package.searchpath(module, package.path))))
  return file:read("a")
end

local function lint(name, source, options)
  local report = luacheck.check_strings({ source }, options)
  print(name, report.warnings, report.errors, report.fatals)
  for _, issue in ipairs(report[1]) do
    print("", issue.line, issue.column, issue.end_column, issue.code, luacheck.get_message(issue))
  end
end

for _, module in ipairs({ "dkjson", "inspect", "pl.List", "luacheck.lexer" }) do
  local source = source_of(module)
  lint(module, source, { max_line_length = 100, max_cyclomatic_complexity = 8, std = "lua51" })
  local count = 0
  local damaged = source:gsub("\n *local [%w_]+ = [%w_.]+%f[\n]", function()
    count = count + 1
    return count % 2 == 0 and "\n" or nil
  end)
  lint(module .. " with declarations removed", damaged)
  lint(module .. " cut short", source:sub(1, #source // 3))
end

lint("faults", [[
local unused, twice = 1
local twice = {a = 1, a = 2}
local function recursive(n, ...) return recursive(n) end
for i = #twice, 1 do end
do goto done; print("never") ::done:: end
if not twice == 1 then global = undefined.field end
local never_set; print(never_set[1], string.missing) -- luacheck: ignore 143
local x = 1; x = 2; while true do x = x + 1 end
]])
lint("bad options", "-- luacheck: push std unknown\nreturn '\\q'")
