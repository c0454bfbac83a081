mod errors;
mod printing;
mod random_expressions;
