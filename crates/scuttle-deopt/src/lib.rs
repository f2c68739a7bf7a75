//! Deoptimization for any compiler and any heap.
//!
//! - A [`TableBuilder`] records, for each exit from compiled code, where every slot of every
//!   inlined frame comes from. Exits share frames and descriptions of removed objects.
//! - [`Table::decode`] expands one exit into a [`Translation`], which can be read as it is.
//! - A [`Rebuilder`] turns a translation into frames, taking values from the back end's
//!   [`Machine`] and allocating boxes and removed objects in the client's [`Heap`].
//! - [`Intervals`] give the inlined functions that are running at any offset in the code.
//!
//! ```
//! use scuttle_deopt::*;
//!
//! // One frame, whose second slot is a removed object that holds an unboxed double.
//! let mut builder = TableBuilder::new();
//! let (point, x) = (ObjectId(0), Source::Location(Repr::F64, Location(3)));
//! let fields = [(Place::field(0, Repr::Tagged), x)];
//! let described = builder.object(point, ObjectHeader::default(), &fields);
//! let slots = [Source::Dead, Source::Object(point)];
//! let frame = builder.frame(None, FrameHeader::default(), &slots);
//! let exit = builder.exit(0, Origin::default(), frame, &[described], &[]);
//! let table = builder.finish()?;
//!
//! let translation = table.decode(exit)?;
//! assert_eq!(translation.frames().next().unwrap().slots, slots);
//! assert_eq!(translation.object(point).unwrap().fields, fields);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `examples/foreign_heap.rs` goes on to rebuild frames in a heap of its own.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod bytes;
mod client;
pub mod contracts;
mod decode;
mod encode;
mod error;
mod format;
mod intervals;
mod model;
mod rebuild;
mod table;
mod translation;

pub use bytes::repair_checksum;
pub use client::{Heap, Machine, Unboxed};
pub use encode::{FrameRef, ObjectRef, TableBuilder};
pub use error::{DecodeError, EncodeError, MAX_EXIT_SIZE, RebuildError};
pub use intervals::{InlinedFrame, Intervals, IntervalsBuilder};
pub use model::{
    ComputedId, ExitId, FrameHeader, Location, ObjectHeader, Origin, Place, Raw, Repr, Source,
};
pub use rebuild::{Output, Rebuilder, Rebuilt};
pub use scuttle_traits::{ObjectId, Space};
pub use table::Table;
pub use translation::{Computation, Frame, Object, Reading, Translation};
