use std::process::ExitCode;

use larder::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    larder::main()
}
