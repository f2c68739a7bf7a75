//! Installing code in a process that Linux refuses memory, or executable memory.

use crate::model::Model;
use crate::vm::Context;
use scuttle_cranelift::{Backend, CodeSpace, Compiled, MemoryError, Options, Width};
use std::process::Command;

/// Runs `test` in a process of its own, as its limits would hold for the other tests too.
fn alone(test: impl FnOnce()) {
    const INSIDE: &str = "SCUTTLE_TEST_ALONE";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{}\n{printed}", output.status);
}

fn compiled() -> Compiled {
    let function = "function f {\nb:\nreturn\n}".parse().unwrap();
    let mut backend = Backend::new().unwrap();
    let compiled = backend.compile(&function, &Model(Width::OneWord), &Options::default());
    compiled.unwrap()
}

fn refusal(space: &CodeSpace, compiled: Compiled) -> Option<i32> {
    match space.install(compiled, |_| unreachable!()) {
        Err(MemoryError(error)) => error.raw_os_error(),
        other => panic!("{other:?}"),
    }
}

/// Makes each `mprotect` of this thread that asks for execution fail, as systemd's sandbox does.
fn forbid_execution() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data};
    let step = |code: u32, k: u32, skipped_if_false| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skipped_if_false,
        k,
    };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let mut filter = [
        load(std::mem::offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, 3),
        load(std::mem::offset_of!(seccomp_data, args) + 16),
        step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: the program outlives the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        let mode = libc::SECCOMP_MODE_FILTER;
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &program), 0);
    }
}

#[test]
fn forbidden_execution_is_an_error_and_installed_code_still_runs() {
    alone(|| {
        let text = "function f -> i64 {\nb(x: i64):\ny = add x, 1\nreturn y\n}";
        let context = Context::new(text, Model(Width::OneWord), false, &Default::default());
        assert_eq!(context.run(&[1]), "2");
        forbid_execution();
        assert_eq!(refusal(&context.space, compiled()), Some(libc::EPERM));
        assert_eq!(refusal(&CodeSpace::new(), compiled()), Some(libc::EPERM));
        assert_eq!(context.run(&[2]), "3");
    });
}

/// With no room for data, pages cannot be made writable; with no address space, not mapped.
#[test]
fn refused_memory_is_an_error_and_passes() {
    alone(|| {
        for resource in [libc::RLIMIT_DATA, libc::RLIMIT_AS] {
            let (space, refused, accepted) = (CodeSpace::new(), compiled(), compiled());
            let mut limit = libc::rlimit {
                rlim_cur: 0,
                rlim_max: 0,
            };
            // SAFETY: both calls only read or write the structure.
            let set = |limit| assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
            // SAFETY: as above.
            assert_eq!(unsafe { libc::getrlimit(resource, &mut limit) }, 0);
            set(libc::rlimit {
                rlim_cur: 1,
                ..limit
            });
            let error = refusal(&space, refused);
            set(limit);
            assert_eq!(error, Some(libc::ENOMEM));
            space.install(accepted, |_| unreachable!()).unwrap();
        }
    });
}
