//! Allocation sinking through its public interface.

mod cases;
mod foreign;
mod limits;

use scuttle_alloc_sink::{Options, Plan, plan};
use scuttle_ir::{Field, Fuel, Function, Shape, verify};
use scuttle_traits::contracts;

/// Plans and applies, and checks that the result is valid and a fixed point.
fn sink(function: &mut Function) -> Plan<Shape, Field> {
    verify(function).unwrap_or_else(|error| panic!("{error}\n{function}"));
    let first = plan(function, &Options::default(), &mut Fuel::unlimited());
    contracts::check_allocation_sinking_edits(function, |ir| first.apply(ir)).unwrap();
    verify(function).unwrap_or_else(|error| panic!("{error}\n{function}"));
    let second = plan(function, &Options::default(), &mut Fuel::unlimited());
    assert!(second.is_empty(), "a second run changes\n{function}");
    first
}
