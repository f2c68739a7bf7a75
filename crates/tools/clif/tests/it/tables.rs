//! Uses that are held by a table which two terminators share.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem, Function, InstBuilder,
    JumpTableData, Signature, Value, types,
};
use cranelift_codegen::{isa::CallConv, settings, verify_function};
use scuttle_clif::{Clif, Fuel, Options, Reason, sink_code};

/// The entry computes a value, and two cold blocks end in the same terminator, which `prepare`
/// makes from that value and an edge that passes it on.
fn check<End: Fn(&mut FuncCursor, Value)>(prepare: fn(&mut Function, Value, BlockCall) -> End) {
    let mut function = Function::new();
    function.signature.params.push(AbiParam::new(types::I64));
    let [entry, first, middle, second, done] = [(); 5].map(|()| function.dfg.make_block());
    let x = function.dfg.append_block_param(entry, types::I64);
    function.dfg.append_block_param(done, types::I64);
    let mut at = FuncCursor::new(&mut function);
    at.insert_block(entry);
    let y = at.ins().bnot(x);
    at.ins().brif(x, first, &[], middle, &[]);
    at.insert_block(middle);
    at.ins().brif(x, second, &[], done, &[BlockArg::Value(x)]);
    let onward = at.func.dfg.block_call(done, &[BlockArg::Value(y)]);
    let end = prepare(at.func, y, onward);
    for cold in [first, second] {
        at.insert_block(cold);
        at.func.layout.set_cold(cold);
        end(&mut at, x);
    }
    at.insert_block(done);
    at.ins().return_(&[]);

    let flags = settings::Flags::new(settings::builder());
    verify_function(&function, &flags).unwrap();
    scuttle_traits::contracts::check_code_sinking(&Clif::new(&function)).unwrap();
    let remarks = sink_code(&mut function, &Options::default(), &mut Fuel::unlimited());
    assert_eq!(remarks[0].reason, Reason::Duplicated);
    verify_function(&function, &flags).unwrap_or_else(|e| panic!("{e}\n{function}"));
}

#[test]
fn each_user_of_a_jump_table_gets_its_own_copy() {
    check(|function, _, onward| {
        let table = function.create_jump_table(JumpTableData::new(onward, &[]));
        move |at: &mut FuncCursor, x| {
            let selector = at.ins().ireduce(types::I32, x);
            at.ins().br_table(selector, table);
        }
    });
}

#[test]
fn an_exception_context_is_a_use() {
    check(|function, y, onward| {
        let signature = function.import_signature(Signature::new(CallConv::Tail));
        let data = ExceptionTableData::new(signature, onward, [ExceptionTableItem::Context(y)]);
        let table = function.dfg.exception_tables.push(data);
        move |at: &mut FuncCursor, x| {
            at.ins().try_call_indirect(x, &[], table);
        }
    });
}
