//! Dense ids. They are ours, not a trait, because the orphan rule would stop you from
//! implementing an id trait on another crate's types.

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $format:literal) => {
        index_vec::define_index_type! {
            $(#[$doc])*
            pub struct $name = u32;
            DEBUG_FORMAT = $format;
            DISPLAY_FORMAT = $format;
        }
    };
}

id! {
    /// A basic block.
    BlockId, "b{}"
}
id! {
    /// An instruction.
    InstId, "i{}"
}
id! {
    /// An SSA value.
    ValueId, "v{}"
}
id! {
    /// A frame state.
    StateId, "s{}"
}
