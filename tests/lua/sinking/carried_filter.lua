-- A carried compound object that is replaced on only some paths, and that remembers its last part.
local function sample(time, level) return { time = time, level = level } end

local function advance(state, input)
  if input.level % 3 == 0 then return state end
  if input.level > state.now.level then
    return { before = state.now, now = input, rises = state.rises + 1 }
  end
  return { before = state.now, now = sample(input.time, (input.level + state.before.level) // 2), rises = state.rises }
end

local function track(count)
  local state, seed = { before = sample(0, 0), now = sample(0, 0), rises = 0 }, 99
  for time = 1, count do
    seed = seed * 16807 % 2147483647
    state = advance(state, sample(time, seed % 1000))
  end
  return state.rises, state.now.level, state.before.time
end

print(track(tonumber(arg[1]) or 600000))
