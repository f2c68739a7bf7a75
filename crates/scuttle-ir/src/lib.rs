//! A block-parameter SSA IR with frame states, for speculating compilers.
//!
//! A [`Function`] is made with a [`Builder`] or parsed from text, and implements the traits of
//! `scuttle-traits`.

#![forbid(unsafe_code)]

mod builder;
mod constant;
mod context;
mod derived;
mod edit;
mod entities;
mod evaluate;
mod function;
mod heap_facts;
mod kinds;
mod op;
pub mod pass;
mod scalar;
mod state;
mod text;
mod traits;
mod types;
mod verify;

pub use builder::Builder;
pub use constant::Const;
pub use context::{PassContext, SourceRemark};
pub use entities::{
    Block, FrameState, FunctionId, HeapRef, InlineId, Inst, Origin, Position, Reason, Shape, Site,
    Value, VirtualId,
};
pub use function::{BlockData, Edge, Function, Inlined, InstData, ValueDef};
pub use heap_facts::HeapFacts;
pub use kinds::Kinds;
pub use op::{Accept, Allocation, Call, CallConv, Field, Invoke, Op, OpName, SHAPE_REGION};
pub use scalar::{BinaryOp, Cond, Conversion, UnaryOp};
pub use scuttle_traits::{Effects, Fate, Fuel, Region, Regions, Space};
pub use state::{Exit, FrameStateData, Place, Resume, Slot, VirtualObject};
pub use text::{FORMAT_VERSION, Location, ParseError, SourceMap, parse, parse_located, print};
pub use types::Type;
pub use verify::{Fault, VerifyError, verify};

/// Defines an enum whose variants have one spelling each in the text form.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling in the text form.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The variant that is spelled `name`.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use keywords;
