//! Short lists of values that need no allocation.

use crate::Value;
use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::{Deref, DerefMut},
    slice,
};
use thin_vec::ThinVec;

/// Operands, results, parameters or the arguments of an edge. It is used as a slice, takes 16
/// bytes, and allocates only for more than three values.
///
/// ```
/// use scuttle_ir::{Value, ValueList};
///
/// let mut list: ValueList = (0..3).map(Value::from_u32).collect();
/// list.push(Value::from_u32(3));
/// list.retain(|value| value.as_u32() % 2 == 1);
/// assert_eq!(list[..], [1, 3].map(Value::from_u32));
/// ```
#[derive(Clone)]
pub struct ValueList(Storage);

const INLINE: usize = 3;
const UNUSED: Value = Value::from_u32(0);

#[derive(Clone)]
enum Storage {
    Inline(InlineLength, [Value; INLINE]),
    Heap(ThinVec<Value>),
}

/// As an enum, the length needs no bounds check and shares its byte with the tag of [`Storage`].
#[derive(Clone, Copy)]
enum InlineLength {
    Zero,
    One,
    Two,
    Three,
}

impl InlineLength {
    #[inline]
    fn new(length: usize) -> Option<Self> {
        match length {
            0 => Some(Self::Zero),
            1 => Some(Self::One),
            2 => Some(Self::Two),
            3 => Some(Self::Three),
            _ => None,
        }
    }
}

impl ValueList {
    /// An empty list.
    #[inline]
    pub const fn new() -> Self {
        Self(Storage::Inline(InlineLength::Zero, [UNUSED; INLINE]))
    }

    /// A copy of `values`.
    #[inline]
    pub fn from_slice(values: &[Value]) -> Self {
        Self(match *values {
            [] => Storage::Inline(InlineLength::Zero, [UNUSED; INLINE]),
            [a] => Storage::Inline(InlineLength::One, [a, UNUSED, UNUSED]),
            [a, b] => Storage::Inline(InlineLength::Two, [a, b, UNUSED]),
            [a, b, c] => Storage::Inline(InlineLength::Three, [a, b, c]),
            _ => Storage::Heap(values.into()),
        })
    }

    /// The values.
    #[inline]
    pub fn as_slice(&self) -> &[Value] {
        self
    }

    /// Appends `value`.
    #[inline]
    pub fn push(&mut self, value: Value) {
        match &mut self.0 {
            Storage::Heap(values) => values.push(value),
            Storage::Inline(length, values) => match InlineLength::new(*length as usize + 1) {
                Some(longer) => {
                    values[*length as usize] = value;
                    *length = longer;
                }
                None => self.spill(1).push(value),
            },
        }
    }

    /// Moves the values to the heap, with room for `additional` more.
    #[cold]
    fn spill(&mut self, additional: usize) -> &mut ThinVec<Value> {
        if let Storage::Inline(..) = self.0 {
            let mut values = ThinVec::with_capacity((self.len() + additional).max(2 * INLINE));
            values.extend_from_slice(self);
            self.0 = Storage::Heap(values);
        }
        match &mut self.0 {
            Storage::Heap(values) => values,
            Storage::Inline(..) => unreachable!("the values have just been moved"),
        }
    }

    /// Appends `values`.
    pub fn extend_from_slice(&mut self, values: &[Value]) {
        self.extend(values);
    }

    /// Keeps the first `kept` values.
    #[inline]
    pub fn truncate(&mut self, kept: usize) {
        match &mut self.0 {
            Storage::Heap(values) => values.truncate(kept),
            Storage::Inline(length, _) => {
                *length = InlineLength::new(kept.min(*length as usize)).unwrap_or(*length);
            }
        }
    }

    /// Removes every value.
    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Removes the last value.
    pub fn pop(&mut self) -> Option<Value> {
        let last = *self.last()?;
        self.truncate(self.len() - 1);
        Some(last)
    }

    /// Puts `value` at position `at`.
    ///
    /// # Panics
    /// If `at` is past the end.
    pub fn insert(&mut self, at: usize, value: Value) {
        self.push(value);
        self[at..].rotate_right(1);
    }

    /// Removes the value at position `at`.
    ///
    /// # Panics
    /// If there is none.
    pub fn remove(&mut self, at: usize) -> Value {
        let value = self[at];
        self[at..].rotate_left(1);
        self.pop();
        value
    }

    /// Removes the value at position `at`, and puts the last in its place.
    ///
    /// # Panics
    /// If there is none.
    pub fn swap_remove(&mut self, at: usize) -> Value {
        let value = self[at];
        self[at] = self[self.len() - 1];
        self.pop();
        value
    }

    /// Keeps the values for which `keep` holds. It is asked once about each, in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&Value) -> bool) {
        let values = &mut **self;
        let mut kept = 0;
        for at in 0..values.len() {
            if keep(&values[at]) {
                values[kept] = values[at];
                kept += 1;
            }
        }
        self.truncate(kept);
    }
}

impl Default for ValueList {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for ValueList {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        match &self.0 {
            Storage::Inline(length, values) => &values[..*length as usize],
            Storage::Heap(values) => values,
        }
    }
}

impl DerefMut for ValueList {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Value] {
        match &mut self.0 {
            Storage::Inline(length, values) => &mut values[..*length as usize],
            Storage::Heap(values) => values,
        }
    }
}

impl AsRef<[Value]> for ValueList {
    #[inline]
    fn as_ref(&self) -> &[Value] {
        self
    }
}

impl fmt::Debug for ValueList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl<Other: AsRef<[Value]> + ?Sized> PartialEq<Other> for ValueList {
    #[inline]
    fn eq(&self, other: &Other) -> bool {
        self.as_slice() == other.as_ref()
    }
}

impl Eq for ValueList {}

impl Hash for ValueList {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_slice().hash(state);
    }
}

impl<Values: AsRef<[Value]> + ?Sized> From<&Values> for ValueList {
    #[inline]
    fn from(values: &Values) -> Self {
        Self::from_slice(values.as_ref())
    }
}

impl<const N: usize> From<[Value; N]> for ValueList {
    #[inline]
    fn from(values: [Value; N]) -> Self {
        Self::from_slice(&values)
    }
}

impl From<Vec<Value>> for ValueList {
    #[inline]
    fn from(values: Vec<Value>) -> Self {
        Self::from_slice(&values)
    }
}

impl Extend<Value> for ValueList {
    #[inline]
    fn extend<I: IntoIterator<Item = Value>>(&mut self, values: I) {
        let values = values.into_iter();
        let (additional, _) = values.size_hint();
        if self.len() + additional > INLINE {
            self.spill(additional).extend(values);
        } else {
            values.for_each(|value| self.push(value));
        }
    }
}

impl<'a> Extend<&'a Value> for ValueList {
    #[inline]
    fn extend<I: IntoIterator<Item = &'a Value>>(&mut self, values: I) {
        self.extend(values.into_iter().copied());
    }
}

impl FromIterator<Value> for ValueList {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let mut list = Self::new();
        list.extend(values);
        list
    }
}

impl<'a> IntoIterator for &'a ValueList {
    type Item = &'a Value;
    type IntoIter = slice::Iter<'a, Value>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut ValueList {
    type Item = &'a mut Value;
    type IntoIter = slice::IterMut<'a, Value>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl IntoIterator for ValueList {
    type Item = Value;
    type IntoIter = IntoValues;

    #[inline]
    fn into_iter(self) -> IntoValues {
        IntoValues {
            rest: 0..self.len(),
            list: self,
        }
    }
}

/// The values of a [`ValueList`] that has been given up.
#[derive(Clone, Debug)]
pub struct IntoValues {
    list: ValueList,
    rest: std::ops::Range<usize>,
}

impl Iterator for IntoValues {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        self.rest.next().map(|at| self.list[at])
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rest.size_hint()
    }
}

impl DoubleEndedIterator for IntoValues {
    #[inline]
    fn next_back(&mut self) -> Option<Value> {
        self.rest.next_back().map(|at| self.list[at])
    }
}

impl ExactSizeIterator for IntoValues {}
