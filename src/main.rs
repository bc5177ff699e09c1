use std::process::ExitCode;

fn main() -> ExitCode {
    larder::cli::main()
}
