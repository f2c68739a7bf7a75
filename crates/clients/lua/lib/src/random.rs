//! `math.random`: Blackman and Vigna's xoshiro256**, seeded and projected as in Lua 5.4, so that a
//! seed gives the same numbers.

use std::hash::{BuildHasher, RandomState};

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, LuaResult, Vm};

use crate::arguments::{Arguments, Results};
use crate::state::State;

pub(crate) struct Generator([u64; 4]);

impl Generator {
    pub fn new([first, second]: [i64; 2]) -> Generator {
        let mut generator = Generator([first as u64, 0xFF, second as u64, 0]);
        for _ in 0..16 {
            generator.next();
        }
        generator
    }

    #[inline]
    fn next(&mut self) -> u64 {
        let [a, b, c, d] = self.0;
        self.0 = [
            a ^ d ^ b,
            b ^ c ^ a,
            c ^ a ^ (b << 17),
            (d ^ b).rotate_left(45),
        ];
        b.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
    }

    /// A number from 0 to `most`, by rejection, starting with `bits`.
    fn at_most(&mut self, mut bits: u64, most: u64) -> u64 {
        let mask = u64::MAX.checked_shr(most.leading_zeros()).unwrap_or(0);
        while bits & mask > most {
            bits = self.next();
        }
        bits & mask
    }
}

pub(crate) fn arbitrary_seed() -> [i64; 2] {
    let entropy = RandomState::new();
    [0u8, 1].map(|part| entropy.hash_one(part) as i64)
}

pub(crate) fn random(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let bits = State::of(vm).random.next();
    let (low, high) = match args.len() {
        0 => return vm.ret(Value::float((bits >> 11) as f64 / (1u64 << 53) as f64)),
        1 => match vm.integer_arg(args, 0)? {
            0 => return vm.ret_integer(bits as i64),
            high => (1, high),
        },
        2 => (vm.integer_arg(args, 0)?, vm.integer_arg(args, 1)?),
        _ => return Err(vm.error("wrong number of arguments")),
    };
    vm.check_arg(low <= high, 0, "interval is empty")?;
    let offset = State::of(vm).random.at_most(bits, high.abs_diff(low));
    vm.ret_integer(low.wrapping_add_unsigned(offset))
}

pub(crate) fn seed(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let seed = match args.is_empty() {
        true => arbitrary_seed(),
        false => [vm.integer_arg(args, 0)?, vm.integer_arg_or(args, 1, 0)?],
    };
    State::of(vm).random = Generator::new(seed);
    seed.into_iter().for_each(|part| vm.push_integer(part));
    Ok(2)
}
