mod axi;
mod fuzz;
mod lock_step;
mod logarithms;
mod mutants;
mod random_configs;
mod transformers;
