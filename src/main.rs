fn main() -> std::process::ExitCode {
    tapegrad::main()
}
