//! Completing Cranelift's output: stubs, thunks, and the tables that need code offsets.

use crate::lower::{Lowered, Role};
use crate::traps::{self, GUARD, Handler, Trap};
use crate::{Abi, Error};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::{CompiledCode, FinalizedRelocTarget, ir};
use scuttle_deopt::{Intervals, IntervalsBuilder};
use scuttle_ir::{Function, InlineId};
use scuttle_runtime::codegen::{Metadata, Safepoint, Thunk, append_thunk, link_call, origin_of};

/// The bytes and the metadata of `function`, from `code`, which Cranelift has made of `clif`.
pub(crate) fn run(
    function: &Function,
    lowered: Lowered,
    clif: &ir::Function,
    code: &CompiledCode,
    abi: Abi,
) -> Result<(Vec<u8>, Metadata), Error> {
    let frame = code.buffer.frame_layout().expect("frames have a layout");
    let homes_offset = frame.stackslots[lowered.homes].offset;
    let safepoints = safepoints(&lowered, code);
    let mut bytes = code.code_buffer().to_vec();
    let guards = guards(&lowered, code);
    if !guards.is_empty() {
        let call = safepoints.iter().find(|it| matches!(it.1, Safepoint::Exit));
        let handler = Handler {
            return_offset: call.expect("one exit stays a branch").0 as usize,
            number_depth: frame.frame_to_fp_offset - homes_offset,
        };
        traps::link(&mut bytes, &guards, handler)?;
    }
    link_thunks(&mut bytes, code, clif, &lowered.thunks, abi)?;
    let metadata = Metadata {
        width: abi.width,
        is_callback: false,
        takes_requests: lowered.takes_requests,
        frame_bytes: frame.frame_to_fp_offset,
        homes_offset,
        intervals: intervals(function, &lowered, code, &guards, bytes.len())?,
        safepoints,
        recorded: lowered.recorded.into(),
        long_roots: lowered.long_roots.into(),
        table: lowered.table,
        operations: lowered.operations.into(),
        heap_constants: lowered.heap_constants.into(),
        cells: lowered.cells,
    };
    Ok((bytes, metadata))
}

/// The traps that stand for guards, in the order of their offsets. A guard's source location is its
/// own, and is given first to its test and later to its trap.
fn guards(lowered: &Lowered, code: &CompiledCode) -> Vec<Trap> {
    let offsets = code.buffer.traps().iter().filter(|trap| trap.code == GUARD);
    let mut offsets = offsets.map(|trap| trap.offset).peekable();
    let mut tests = vec![None; lowered.marks.len()];
    let mut guards = Vec::new();
    for range in code.buffer.get_srclocs_sorted() {
        let index = range.loc.bits() as usize;
        let Some(Role::Guard(exit)) = lowered.marks.get(index).map(|mark| mark.role) else {
            continue;
        };
        let (start, end) = *tests[index].get_or_insert((range.start, range.end));
        if let Some(offset) = offsets.next_if(|offset| (range.start..range.end).contains(offset)) {
            guards.push(Trap {
                exit,
                test: start as usize..end as usize,
                offset: offset as usize,
            });
        }
    }
    assert!(offsets.next().is_none(), "a guard has lost its location");
    guards
}

/// Appends the thunks that the code calls.
fn link_thunks(
    bytes: &mut Vec<u8>,
    code: &CompiledCode,
    clif: &ir::Function,
    thunks: &[Thunk],
    abi: Abi,
) -> Result<(), Error> {
    let mut starts = Vec::with_capacity(thunks.len());
    for &thunk in thunks {
        starts.push(append_thunk(bytes, abi.state_offset, thunk));
    }
    for reloc in code.buffer.relocs() {
        let FinalizedRelocTarget::ExternalName(ir::ExternalName::User(name)) = &reloc.target else {
            return Err(Error::Host(format!("it needs {:?}", reloc.target)));
        };
        let start = starts[clif.params.user_named_funcs()[*name].index as usize];
        let distance = start as i64 + reloc.addend - i64::from(reloc.offset);
        assert!(matches!(
            reloc.kind,
            Reloc::X86CallPCRel4 | Reloc::Arm64Call
        ));
        let field = bytes[reloc.offset as usize..].first_chunk_mut();
        link_call(field.expect("the call is whole"), distance)
            .ok_or_else(|| Error::Limit("the code is too large".into()))?;
    }
    Ok(())
}

fn intervals(
    function: &Function,
    lowered: &Lowered,
    code: &CompiledCode,
    guards: &[Trap],
    size: usize,
) -> Result<Intervals, Error> {
    let mut intervals = IntervalsBuilder::new(function[InlineId::ROOT].function.0);
    for row in function.inline_ids().map(|id| function[id]) {
        if let Some(caller) = row.caller {
            intervals.add_inlined(row.function.0, origin_of(caller), row.tail);
        }
    }
    let mut traps = guards.iter().map(|guard| guard.offset as u32).peekable();
    for range in code.buffer.get_srclocs_sorted() {
        if traps.next_if(|&offset| offset < range.end).is_some() {
            continue;
        }
        if let Some(mark) = lowered.marks.get(range.loc.bits() as usize) {
            intervals.add_interval(range.start, origin_of(mark.origin));
        }
    }
    Ok(intervals.finish(size as u32)?)
}

/// A call that may collect has a source location of its own, which leads to its roots.
fn safepoints(lowered: &Lowered, code: &CompiledCode) -> Box<[(u32, Safepoint)]> {
    let ranges = code.buffer.get_srclocs_sorted();
    let calls = code.buffer.call_sites().filter_map(|call| {
        let range = ranges.get(ranges.partition_point(|range| range.end < call.ret_addr))?;
        let mark = lowered.marks.get(range.loc.bits() as usize)?;
        match mark.role {
            Role::Safepoint(it) if range.start < call.ret_addr => Some((call.ret_addr, it)),
            _ => None,
        }
    });
    calls.collect()
}
