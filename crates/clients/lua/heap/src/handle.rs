//! What the typed handles of objects have in common.

/// Gives a handle type its conversions to and from [`Value`](crate::Value).
macro_rules! handle {
    ($name:ident, $kind:expr) => {
        impl $name {
            /// This as a value.
            #[inline(always)]
            pub fn value(self) -> Value {
                self.0.value()
            }

            /// The handle of a value whose kind is already known.
            ///
            /// # Safety
            /// `value` points at an object of this kind.
            #[inline(always)]
            pub unsafe fn from_value_unchecked(value: Value) -> $name {
                debug_assert!(value.is_kind($kind));
                $name(value.object())
            }
        }

        impl From<$name> for Value {
            #[inline(always)]
            fn from(handle: $name) -> Value {
                handle.value()
            }
        }
    };
}
pub(crate) use handle;
