//! Native calls, against what the Rust compiler makes of `extern "C"` functions.

#![allow(improper_ctypes_definitions, reason = "vectors are passed as in C")]

use scuttle_cranelift::{
    Abi, Backend, Code, CodeSpace, Emitter, Error, ObjectModel, Options, StackState, Width, Word,
};
use scuttle_ir::{Conversion, OpName, Type};
use std::cell::RefCell;

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::float64x2_t as Vector;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m128d as Vector;

/// A two-word tagged value.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wide(u64, u64);

/// A Rust type that stands for one of the IR's.
trait Value: Copy {
    const TYPE: Type;
    /// One with bits in every byte, which differs for each `seed`.
    fn sample(seed: u64) -> Self;
    /// As an entry passes it.
    fn words(self) -> Vec<u64>;
}

fn bits(seed: u64) -> u64 {
    0x8899_aabb_ccdd_eeff - seed * 0x0101_0101_0101_0101
}

macro_rules! values {
    ($($rust:ty: $ty:ident, |$seed:ident| $sample:expr, |$it:ident| $words:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$ty;
            fn sample($seed: u64) -> Self {
                $sample
            }
            fn words(self) -> Vec<u64> {
                let $it = self;
                $words.into()
            }
        }
    )*};
}

values! {
    bool: Bool, |seed| seed % 3 != 1, |it| [u64::from(it)];
    u8: I8, |seed| bits(seed) as u8, |it| [u64::from(it)];
    i8: I8, |seed| bits(seed) as i8, |it| [u64::from(it as u8)];
    u16: I16, |seed| bits(seed) as u16, |it| [u64::from(it)];
    i16: I16, |seed| bits(seed) as i16, |it| [u64::from(it as u16)];
    u32: I32, |seed| bits(seed) as u32, |it| [u64::from(it)];
    i32: I32, |seed| bits(seed) as i32, |it| [u64::from(it as u32)];
    u64: I64, |seed| bits(seed), |it| [it];
    f64: F64, |seed| f64::from_bits(bits(seed)), |it| [it.to_bits()];
    Wide: Tagged, |seed| Wide(bits(seed), !bits(seed)), |it| [it.0, it.1];
    // SAFETY: any 16 bytes are a vector, and two words.
    Vector: F64x2, |seed| unsafe { std::mem::transmute::<Wide, Vector>(Wide::sample(seed)) },
        // SAFETY: as above.
        |it| unsafe { std::mem::transmute::<Vector, [u64; 2]>(it) };
}

#[derive(Default)]
#[repr(C)]
struct Context {
    state: StackState,
    space: CodeSpace,
    /// The words of the arguments that the callee found.
    received: RefCell<Vec<u64>>,
}

/// Its one client operation is the function that it holds.
struct Model(fn(&mut Emitter<'_>, &[Word]) -> Word);

const NO_OPERATION: Model = Model(|_, _| unreachable!());
const ABI: Abi = Abi::new(Width::TwoWords, 0, crate::vm::deoptimize);

impl ObjectModel for Model {
    fn abi(&self) -> Abi {
        ABI
    }

    fn client_op(&self, e: &mut Emitter<'_>, _: OpName, args: &[Word]) -> Option<Vec<Word>> {
        Some(vec![self.0(e, args)])
    }
}

impl Context {
    fn compile(&self, text: &str, model: &Model) -> Result<Code, Error> {
        let function = text.parse().unwrap();
        scuttle_ir::verify(&function).unwrap();
        let compiled = Backend::new()?.compile(&function, model, &Options::default())?;
        Ok(self.space.install(compiled, |_| unreachable!())?)
    }

    fn run(&self, code: &Code, params: &[Type], results: &[Type], args: &[u64]) -> Vec<u64> {
        let mut backend = Backend::new().unwrap();
        let entry = backend.entry(&self.space, ABI, params, results).unwrap();
        let mut words = vec![0; results.iter().map(|&ty| ABI.width().words_of(ty)).sum()];
        let context = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the entry has the code's signature, and the context starts with its state.
        unsafe { entry.call(context, code.address(), args, &mut words) };
        words
    }
}

/// Some types, and the words of a sample of each.
#[derive(Default)]
struct Samples {
    types: Vec<Type>,
    words: Vec<u64>,
}

impl Samples {
    fn add<T: Value>(&mut self) -> T {
        let sample = T::sample(self.types.len() as u64);
        self.types.push(T::TYPE);
        self.words.extend(sample.words());
        sample
    }

    /// `form` for each, with its number for `#` and its type for `T`.
    fn list(&self, form: &str) -> Vec<String> {
        let one = |(at, ty): (usize, &Type)| {
            form.replace('#', &at.to_string())
                .replace('T', &ty.to_string())
        };
        self.types.iter().enumerate().map(one).collect()
    }
}

/// Calls `callee` as a callback, and from a block so rare that the call goes through the stub.
fn check(callee: *const (), params: &Samples, results: &Samples) {
    let context = Context::default();
    let (mut backend, address) = (Backend::new().unwrap(), callee as usize);
    let callback = backend.callback(&context.space, ABI, address, &params.types, &results.types);
    let text = format!(
        "function f -> {types} {{
         b({params}):
           context = context
           is_null = eq context, ptr(0x0)
           branch is_null, never weight 1000, rare
         never:
           unreachable
         rare:
           {results} = call[native] ptr({callee:p}){args}
           return {names}\n}}",
        types = results.list("T").join(", "),
        params = params.list("p#: T").join(", "),
        results = results.list("r#: T").join(", "),
        args = String::from(", context") + &params.list(", p#").concat(),
        names = results.list("r#").join(", "),
    );
    for code in [callback, context.compile(&text, &NO_OPERATION)] {
        let found = context.run(&code.unwrap(), &params.types, &results.types, &params.words);
        assert_eq!(context.received.take(), params.words, "{text}");
        assert_eq!(found, results.words, "{text}");
    }
}

/// Checks a function of each signature, which notes its arguments and returns a struct of samples.
macro_rules! check {
    ($(($($name:ident: $param:ty),*) -> ($($result:ty),+);)*) => {$({
        #[repr(C)]
        struct Results($($result),+);

        extern "C" fn callee(context: &Context, $($name: $param),*) -> Results {
            let received: &[Vec<u64>] = &[$($name.words()),*];
            context.received.replace(received.concat());
            let mut results = Samples::default();
            Results($(results.add::<$result>()),+)
        }

        let mut samples = [Samples::default(), Samples::default()];
        $(samples[0].add::<$param>();)*
        $(samples[1].add::<$result>();)+
        check(callee as *const (), &samples[0], &samples[1]);
    })*};
}

#[test]
fn several_results_are_one_struct() {
    check! {
        (a: u64) -> (i32, i32);
        (a: u64) -> (u8, i8);
        (a: u64) -> (u8, bool, i8);
        (a: u64) -> (i16, u8);
        (a: u64) -> (u16, i16, u16);
        (a: u64) -> (bool, u16, i32, u8, i16);
        (a: u64) -> (u32, i32, u32);
        (a: u64) -> (u64, u64);
        (a: u64) -> (u8, u64);
        (a: u64) -> (u64, f64);
        (a: u64) -> (f64, i32, u8);
        (a: u64) -> (f64, f64);
        (a: u64) -> (f64, f64, f64);
        (a: u64) -> (f64, f64, f64, f64);
        (a: u64) -> (f64, f64, f64, f64, f64);
        (a: u64) -> (u64, u64, f64);
        (a: u64) -> (u64, f64, u64, f64);
        (a: u64) -> (i32, i32, i32, i32, i32);
        (a: u64) -> (Wide);
        (a: u64) -> (u64, Wide);
        (a: u64) -> (Vector, Vector, Vector, Vector, Vector);
        (a: u64) -> (u8, Vector, f64);
    }
}

#[test]
fn a_few_vectors_are_returned_only_where_rust_and_c_agree() {
    if cfg!(target_arch = "aarch64") {
        let (mut backend, results) = (Backend::new().unwrap(), [Type::F64x2, Type::I32x4]);
        let refused = backend.callback(&CodeSpace::new(), ABI, 8, &[], &results);
        let why = "Rust and C return a struct of vectors differently on AArch64";
        assert!(refused.unwrap_err().to_string().ends_with(why));
    } else {
        check! { (a: u64) -> (Vector, Vector); }
    }
}

#[test]
fn a_two_word_argument_is_never_split() {
    check! {
        (a: Wide, b: Wide) -> (u64);
        (a: Wide, b: Wide, c: Wide) -> (u64);
        (a: Wide, b: Wide, c: Wide, d: Wide, e: i32, f: u64) -> (u64);
        (a: Wide, b: Wide, c: Wide, d: f64, e: bool, f: Wide, g: u64) -> (u64);
        (a: u64, b: Wide, c: Wide, d: Wide, e: Wide, f: bool) -> (u64);
        // The address of the results may take a register too.
        (a: u64, b: Wide, c: Wide, d: u32) -> (u64, Wide);
        (a: Wide, b: Wide, c: Wide, d: Wide, e: u32) -> (u64, Wide);
        (a: u64, b: u64, c: u64, d: u64) -> (u64, u64);
        (a: u64, b: u64, c: u64, d: u64, e: u64) -> (u64, u64);
    }
}

#[test]
fn arguments_of_each_type_arrive_in_registers_and_on_the_stack() {
    check! {
        (a: bool, b: bool, c: i32, d: u32, e: bool) -> (bool);
        (a: Vector, b: f64, c: Vector, d: u64, e: Vector) -> (u64);
        (a: Wide, b: Wide, c: Wide, d: u64, e: bool, f: bool, g: i32, h: bool, i: u64) -> (u8);
        (
            a: f64, b: f64, c: f64, d: f64, e: f64, f: f64, g: f64, h: Vector, i: f64, j: Vector,
            k: Wide, l: Wide, m: Wide, n: f64, o: i32, p: Wide, q: Vector
        ) -> (i16);
    }
}

#[test]
fn a_lone_result_is_not_a_struct() {
    extern "C" fn double(_: &Context) -> f64 {
        f64::sample(0)
    }
    extern "C" fn vector(_: &Context) -> Vector {
        Vector::sample(0)
    }
    let mut results = [Samples::default(), Samples::default()];
    results[0].add::<f64>();
    results[1].add::<Vector>();
    check(double as *const (), &Samples::default(), &results[0]);
    check(vector as *const (), &Samples::default(), &results[1]);
}

/// Clears every register that it may.
extern "C" fn clobber(_: &Context) {
    // SAFETY: the compiler is told of each register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            ".irp register, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d",
            "xor \\register, \\register",
            ".endr",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            "xorps xmm\\n, xmm\\n",
            ".endr",
            clobber_abi("sysv64"),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17",
            "mov x\\n, xzr",
            ".endr",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            "movi v\\n\\().2d, #0",
            ".endr",
            clobber_abi("C"),
        );
    }
}

#[test]
fn the_stub_restores_every_register_in_full() {
    let mut values = Samples::default();
    for _ in 0..34 {
        values.add::<u64>();
        values.add::<Vector>();
    }
    let text = format!(
        "function f -> {types} {{\nb({params}):\nunused: i64 = client[op]\nreturn {names}\n}}",
        types = values.list("T").join(", "),
        params = values.list("p#: T").join(", "),
        names = values.list("p#").join(", "),
    );
    let model = Model(|e, _| e.call_preserving(clobber as *const () as usize, &[]));
    let context = Context::default();
    let code = context.compile(&text, &model).unwrap();
    let found = context.run(&code, &values.types, &values.types, &values.words);
    assert_eq!(found, values.words);
}

/// It sees all the bits that an optimized callee may rely on.
extern "C" fn widen(narrow: u32) -> u64 {
    narrow.into()
}

#[test]
fn a_bool_is_extended_whatever_its_register_held() {
    let text = format!(
        "function f -> i64 {{
         b(x: i64):
           truth: bool = call[native pure] ptr({widen:p}), x
           seen: i64 = call[native pure] ptr({widen:p}), truth
           return seen\n}}",
        widen = widen as *const ()
    );
    let context = Context::default();
    let code = context.compile(&text, &NO_OPERATION).unwrap();
    let int = &[Type::I64];
    assert_eq!(context.run(&code, int, int, &[0x7f7f_7f01]), [1]);
}

#[test]
fn a_narrow_argument_is_refused_until_it_is_extended() {
    const WHY: &str = "C needs the sign of an 8-bit or 16-bit argument, so extend it to i32 first";
    let context = Context::default();
    let as_it_is = Model(|e, args| e.call(widen as *const () as usize, args, Type::I64));
    let extending = Model(|e, args| {
        let extended = e.convert(Conversion::ZeroExtend, Type::I32, args[0]);
        e.call(widen as *const () as usize, &[extended], Type::I64)
    });
    for ty in [Type::I8, Type::I16] {
        let compile = |body: &str, model| {
            let body = body.replace("WIDEN", &format!("ptr({:p})", widen as *const ()));
            let text = format!("function f -> i64 {{\nb(x: {ty}):\n{body}\nreturn y\n}}");
            context.compile(&text, model)
        };
        let callback = Backend::new()
            .unwrap()
            .callback(&context.space, ABI, 8, &[ty], &[]);
        for refused in [
            compile("y: i64 = call[native] WIDEN, x", &NO_OPERATION),
            compile("y: i64 = client[op] x", &as_it_is),
            callback,
        ] {
            assert!(refused.unwrap_err().to_string().ends_with(WHY));
        }

        let ones = u64::MAX >> (64 - 8 * ty.largest_size());
        let extended = |how| format!("w = {how}[i32] x\ny: i64 = call[native] WIDEN, w");
        for (body, expected) in [
            (extended("zext"), ones),
            (extended("sext"), u32::MAX.into()),
            ("y: i64 = client[op] x".into(), ones),
        ] {
            let code = compile(&body, &extending).unwrap();
            assert_eq!(context.run(&code, &[ty], &[Type::I64], &[ones]), [expected]);
        }
    }
}

#[test]
fn a_model_passes_vectors_and_doubles_as_c_does() {
    extern "C" fn second(_: f64, _: Vector, vector: Vector) -> Vector {
        vector
    }
    let model = Model(|e, args| e.call(second as *const () as usize, args, Type::F64x2));
    let text = "function f -> f64x2 {
        b(x: f64, v: f64x2, w: f64x2):
          y: f64x2 = client[op] x, v, w
          return y
        }";
    let context = Context::default();
    let code = context.compile(text, &model).unwrap();
    let params = [Type::F64, Type::F64x2, Type::F64x2];
    let found = context.run(&code, &params, &[Type::F64x2], &[1, 2, 3, 4, 5]);
    assert_eq!(found, [4, 5]);
}

#[test]
fn a_model_is_refused_what_its_calls_cannot_pass() {
    let refusal = |model| {
        let text = "function f {\nb(v: f64x2):\ny: i64 = client[op] v\nreturn\n}";
        let refused = Context::default().compile(text, &Model(model));
        refused.unwrap_err().to_string()
    };
    let slow = "i0 cannot be lowered: a slow path takes at most five arguments, and no vector";
    assert_eq!(refusal(|e, args| e.call_preserving(8, args)), slow);
    assert_eq!(refusal(|e, _| e.call_preserving(8, &[0.into(); 6])), slow);
    assert_eq!(
        refusal(|e, _| e.call(8, &[], Type::Tagged)),
        "i0 cannot be lowered: `Emitter::call` gives only one word"
    );
}
