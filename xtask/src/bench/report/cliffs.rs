//! The cliff programs: small programs, each of which does one thing that a compiler may do badly.

use super::{Cell, Figure, Section};
use crate::bench::results::{
    Group::Cliff,
    ProgramResult, Results,
    Variant::{Lua, Luajit, NoJit, Scuttle},
};

const MILLISECOND: f64 = 1e-3;
/// A program may take this many times the faster interpreter's time, and [`ALLOWANCE`] more.
const FACTOR: f64 = 1.5;
const ALLOWANCE: f64 = 30.0 * MILLISECOND;
/// Added to both times before comparing with LuaJIT, so that starting up does not decide the ratio.
const PADDING: f64 = 10.0 * MILLISECOND;

pub fn section(results: &Results) -> Section {
    let mut section = Section::new(
        "Cliffs",
        "Milliseconds. The limit is 1.5 times the faster of lua5.4 and --no-jit, plus 30. The ratio adds 10 to both sides, and is left out where LuaJIT does not give the expected output.",
        &[
            "Program",
            "Scuttle",
            "--no-jit",
            "lua5.4",
            "LuaJIT",
            "Limit",
            "Target",
            "Scuttle / LuaJIT",
        ],
    );
    section.charts = vec![7];
    for program in results.of_group(Cliff) {
        let times = [Scuttle, NoJit, Lua, Luajit].map(|it| program.seconds(&it));
        let is_met = share_of_limit(program).is_some_and(|share| share.value <= 1.0);
        let mut row = vec![Cell::label(&program.name)];
        row.extend(times.map(|time| Cell::amount(time, MILLISECOND)));
        row.extend([
            Cell::amount(limit(program), MILLISECOND),
            limit(program).map_or(Cell::Missing, |_| Cell::Verdict(is_met)),
            Cell::ratio(against_luajit(program)),
        ]);
        section.rows.push(row);
    }
    if section.rows.len() > 1 {
        let mut row = vec![Cell::Missing; section.header.len()];
        row[0] = Cell::label("Geometric mean");
        row[7] = Cell::ratio(mean_against_luajit(results));
        section.rows.push(row);
    }
    section
}

/// The highest time as a multiple of its limit.
pub fn worst_share_of_limit(results: &Results) -> Option<Figure> {
    let limited = results.of_group(Cliff).filter(|it| limit(it).is_some());
    Figure::worst(limited.map(share_of_limit))
}

pub fn mean_against_luajit(results: &Results) -> Option<Figure> {
    let compared = results
        .of_group(Cliff)
        .filter(|it| it.seconds(&Luajit).is_some());
    Figure::mean(compared.map(against_luajit))
}

fn limit(program: &ProgramResult) -> Option<Figure> {
    let (lua, no_jit) = (program.seconds(&Lua)?, program.seconds(&NoJit)?);
    Some(Figure::exact(
        FACTOR * lua.value.min(no_jit.value) + ALLOWANCE,
    ))
}

fn share_of_limit(program: &ProgramResult) -> Option<Figure> {
    Figure::ratio(program.seconds(&Scuttle), limit(program))
}

fn against_luajit(program: &ProgramResult) -> Option<Figure> {
    let padded = |variant| Some(program.seconds(&variant)?.plus(PADDING));
    Figure::ratio(padded(Scuttle), padded(Luajit))
}
