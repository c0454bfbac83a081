mod checker;
mod compiling;
mod dense_chips;
mod lint;
mod periphery;
mod ports;
