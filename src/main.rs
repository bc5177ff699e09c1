use std::process::ExitCode;

use larder::sys::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    larder::cli::main()
}
