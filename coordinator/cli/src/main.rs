fn main() -> std::process::ExitCode {
    netcheck_coordinator::commands::main()
}
