mod compiling;
mod cores;
