local path = os.tmpname()

function reading(text, ...)
  local file <close> = assert(io.open(path, "w+b"))
  assert(file:write(text):seek("set"))
  return file:read(...)
end

function lines_of(text, ...)
  reading(text)
  local all = {}
  for first, second in io.lines(path, ...) do all[#all + 1] = { first, second } end
  return all
end

function closed()
  local file = io.tmpfile()
  file:close()
  return file
end

function written(...)
  io.output(path):write(...)
  io.close()
  io.output(io.stdout)
  return io.open(path):read("a")
end

function write_only(method, ...)
  local file <close> = assert(io.open(path, "w"))
  return file[method](file, ...)
end

require "show" [==[
reading("one\ntwo\n\nrest", "l", "L", "*l", "a", "a", "l")
reading("abcdef", 2, 0, 9, 0)
reading(" 12 -0x1p2 .5e1 1e+ 7", "n", "n", "n", "n", "n")
reading(("9"):rep(300), "n")
#reading(("x"):rep(256) .. "\n"), #reading(("x"):rep(70000), "a"), #reading(("x"):rep(1000), "L")
reading("", "x")
lines_of("a\nb"), lines_of("abcde", 1, 2)
io.lines("no such file")
io.input("no such file")
io.open("no such file")
io.open("x", "rw")
written(1, " ", 2.0, " ", -0.0, " ", 1e100, " ", 1 << 62)
written({})
write_only("read")
write_only("lines")()
write_only("seek", "end", 3), write_only("setvbuf", "no"), write_only("seek", "set", -1)
write_only("seek", "middle")
io.type(io.stdout), io.type(closed()), io.type(1), tostring(closed())
closed():read()
io.stdout.write(1)
io.stderr:close()
io.popen("echo out"):read("a"), io.popen("exit 3"):close()
os.execute(), os.execute("exit 0")
os.execute("kill -9 $$")
os.remove("no such file")
os.rename("no such file", "other")
os.getenv("NO_SUCH_VARIABLE"), os.setlocale(), os.setlocale("klingon"), os.difftime(5, 3)
os.date("!%Y-%m-%d %H:%M:%S %a %b %j %Ey %%", 1000000000), os.date("!*t", 86400)
os.date("%Q rest")
os.date("%Y", 1 << 60)
os.time({year = 2001, month = 14, day = 1}) - os.time({year = 2002, month = 1, day = 31})
os.time({year = 2001})
os.time({year = 2001, month = 1, day = 1.5})
os.time({year = 1 << 40, month = 1, day = 1})
]==]
assert(os.remove(path))
