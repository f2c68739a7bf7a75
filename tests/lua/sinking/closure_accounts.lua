-- Objects made of closures over shared variables, and functions built by composition.
local function account(balance)
  local operations = 0
  return {
    deposit = function(amount) balance, operations = balance + amount, operations + 1 end,
    withdraw = function(amount)
      if amount > balance then return false end
      balance, operations = balance - amount, operations + 1
      return true
    end,
    summary = function() return balance * 10 + operations end,
  }
end

local function compose(f, g) return function(x) return f(g(x)) end end
local function adder(n) return function(x) return x + n end end
local function modulo(n) return function(x) return x % n end end

local seed, digest = 5, 0
for i = 1, tonumber(arg[1]) or 400000 do
  seed = seed * 16807 % 2147483647
  local a, fee = account(seed % 100), compose(modulo(50), adder(i))
  a.deposit(seed % 7)
  if not a.withdraw(fee(seed)) then a.deposit(1) end
  digest = (digest * 31 + a.summary()) % 1000000007
end
print(digest)
