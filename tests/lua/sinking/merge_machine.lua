-- A state machine whose carried state has one of two layouts.
local function idle(waited) return { waited = waited } end
local function busy(job, left) return { job = { id = job, cost = left }, left = left } end

local function run(count)
  local state, seed, done = idle(0), 13, 0
  for tick = 1, count do
    seed = seed * 16807 % 2147483647
    if state.job then
      if state.left > 1 then
        state = { job = state.job, left = state.left - 1 }
      else
        done = done + state.job.cost
        state = idle(0)
      end
    elseif seed % 3 == 0 or state.waited > 4 then
      state = busy(tick, seed % 4 + 1)
    else
      state = idle(state.waited + 1)
    end
  end
  return done
end

print(run(tonumber(arg[1]) or 1000000))
