-- Prints what a call returns, or its error, in a form that does not depend on addresses or order.
local function render(value)
  if type(value) == "string" then
    return '"' .. value:gsub('[^ -~]', function(byte) return "\\" .. byte:byte() end) .. '"'
  elseif type(value) == "table" then
    local parts = {}
    for key, item in next, value do parts[#parts + 1] = render(key) .. "=" .. render(item) end
    table.sort(parts)
    return "{" .. table.concat(parts, ",") .. "}"
  elseif type(value) == "function" or type(value) == "thread" or type(value) == "userdata" then
    return type(value)
  end
  return tostring(value)
end

-- Evaluates each line of `expressions`.
return function(expressions)
  for line in expressions:gmatch("[^\n]+") do
    local results = table.pack(pcall(assert(load("return table.pack(" .. line .. ")", "=line"))))
    local values = results[1] and results[2] or { "error", results[2], n = 2 }
    for index = 1, values.n do values[index] = render(values[index]) end
    print(line .. "  -->  " .. table.concat(values, " "))
  end
end
