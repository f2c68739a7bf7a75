//! [`Function`](crate::Function) as the standalone crates see it.

mod queries;
