mod compiling;
mod lint;
mod periphery;
