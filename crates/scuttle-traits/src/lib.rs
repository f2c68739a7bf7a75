//! The narrow interfaces through which Scuttle's passes see an IR.
