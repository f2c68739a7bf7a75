//! Samples of the program counter, attributed to inlined functions.

use crate::Compilation;
use scuttle_deopt::Intervals;
use std::{collections::BTreeMap, fmt, ops::Range};

/// Where the samples outside compiled code are counted.
const ELSEWHERE: &str = "[not in compiled code]";

/// Counts of samples. The client takes them; a sample has no physical callers.
///
/// It displays as folded stacks, which flame graph tools read: on each line the code, the functions
/// that are inlined in it from the outside in, and a count.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// By first address.
    code: BTreeMap<usize, Code>,
    counts: BTreeMap<String, u64>,
}

#[derive(Clone, Debug)]
struct Code {
    intervals: Intervals,
    /// The folded stack of each inlined copy.
    stacks: Vec<String>,
}

impl Profile {
    /// Notes the code at `addresses`. It replaces any that was there, so add earlier samples first.
    pub fn add_code(
        &mut self,
        addresses: Range<usize>,
        intervals: &Intervals,
        compilation: &Compilation,
    ) {
        let frame = |name: &dyn fmt::Display| name.to_string().replace([';', '\n', '\r'], " ");
        let mut stacks = vec![frame(compilation)];
        for (id, caller) in compilation.callers() {
            let mut stack = stacks[caller].clone();
            if let Some(source) = compilation.source(id) {
                stack += &format!(";{}", frame(&source.start()));
            }
            stacks.push(stack);
        }
        self.code
            .extract_if(addresses.clone(), |_, _| true)
            .for_each(drop);
        let intervals = intervals.clone();
        self.code
            .insert(addresses.start, Code { intervals, stacks });
    }

    /// Counts one sample of the program counter.
    pub fn add_sample(&mut self, address: usize) {
        let nearest = self.code.range(..=address).next_back();
        let stack = nearest.and_then(|(start, code)| {
            let origin = code
                .intervals
                .origin_at((address - start).try_into().ok()?)?;
            code.stacks.get(origin.inline as usize)
        });
        let stack = stack.map_or(ELSEWHERE, String::as_str);
        *self.counts.entry(stack.to_owned()).or_default() += 1;
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = self.counts.iter();
        counts.try_for_each(|(stack, count)| writeln!(f, "{stack} {count}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SourceFunction;
    use scuttle_deopt::{IntervalsBuilder, Origin};

    #[test]
    fn samples_go_to_the_inlined_function_of_the_code_that_is_there() {
        let text = "function f @0 {\ninlined in1 = @1 at 0\nentry:\nreturn\n}";
        let mut compilation = Compilation::new("outer", &text.parse().unwrap());
        let source = |name, line| Some(SourceFunction::new(name, "a;b", line, Vec::new()));
        compilation.functions = vec![source("outer", 1), source("inner", 5)];
        let mut builder = IntervalsBuilder::new(0);
        let origin = |inline| Origin {
            inline,
            position: 0,
        };
        let inner = builder.add_inlined(1, origin(0), false);
        builder.add_interval(8, origin(inner));
        let intervals = builder.finish(16).unwrap();

        let mut profile = Profile::default();
        profile.add_code(100..116, &intervals, &compilation);
        for address in [99, 100, 108, 115, 116] {
            profile.add_sample(address);
        }
        compilation.name = "later".to_owned();
        profile.add_code(96..112, &intervals, &compilation);
        profile.add_sample(100);
        let expected = "\
[not in compiled code] 2
later (a b:1) 1
outer (a b:1) 1
outer (a b:1);inner (a b:5) 2
";
        assert_eq!(profile.to_string(), expected);
    }
}
