-- Partial escape of a cycle and of a closure, handed to a reporter that is seldom called.
local reports = {}
local function report(request, describe) reports[#reports + 1] = { request = request, describe = describe } end

local function handle(id, size)
  local request = { id = id, size = size }
  request.reply = { request = request, bytes = size * 3 }
  local retries = 0
  local function describe() return request.id + retries end
  if size == 0 then report(request, describe) end
  for _ = 1, size % 3 do retries = retries + 1 end
  return request.reply.bytes + request.reply.request.size + describe()
end

local seed, sum = 909, 0
for id = 1, tonumber(arg[1]) or 600000 do
  seed = seed * 16807 % 2147483647
  sum = sum + handle(id, seed % 1200)
end

local digest = 0
for _, r in ipairs(reports) do
  assert(r.request.reply.request == r.request)
  digest = digest + r.describe()
end
print(sum, #reports, digest)
