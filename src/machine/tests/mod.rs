mod checker;
mod compiling;
mod lint;
mod periphery;
mod ports;
