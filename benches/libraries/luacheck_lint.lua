-- Lints part of the linter's own source, over and over.
-- needs: luacheck from lua-check
local luacheck = require("luacheck")

local sources = {}
for i, name in ipairs({ "lexer", "parser", "filter", "options", "stages.linearize", "stages.resolve_locals" }) do
  local file = assert(io.open(assert(package.searchpath("luacheck." .. name, package.path))))
  sources[i] = file:read("*a")
  file:close()
end

local warnings, lines = 0, 0
for _ = 1, tonumber(arg[1]) or 8 do
  local report = luacheck.check_strings(sources, { max_line_length = 80, max_cyclomatic_complexity = 6 })
  warnings = warnings + report.warnings
  for _, file in ipairs(report) do
    for _, issue in ipairs(file) do lines = lines + issue.line end
  end
end
print(string.format("warnings %d lines %d", warnings, lines))
