//! Tests of the `tapegrad` binary, run as a user runs it.

mod sandbox;

mod frame;
