mod errors;
mod ports;
mod printing;
mod random_expressions;
