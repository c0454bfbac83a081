//! Whole training runs, against float and against each other. The ignored tests are long, and have make targets.

mod cases;
mod dice;
mod formats;
mod program;
mod rates;
mod tasks;
mod transfer;
mod widths;
mod words;
