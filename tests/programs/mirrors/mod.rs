//! Each kind of mirror with its real clients. `scenario.py` says what must hold, and `testbed/`
//! has the origins and the table of clients, which `benches/mirrors.py` uses too. Needs root.

use std::process::Command;

use crate::support::*;

const SCENARIO: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/programs/mirrors/scenario.py"
);

fn play(client: &str) {
    let setup = Setup::new();
    // Not `run`: the scenario outlasts its deadline, and has one for each of its own waits.
    let output = Command::new("python3")
        .args(["-B", SCENARIO, client])
        .arg(larder_command().get_program())
        .arg(setup.path(""))
        .output()
        .expect("cannot run python3");
    print!("{}", String::from_utf8_lossy(&output.stdout));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
}

macro_rules! clients {
    ($($client:ident)*) => {$(
        #[test]
        fn $client() {
            play(stringify!($client));
        }
    )*};
}

clients!(pip uv npm pnpm cargo skopeo huggingface_hub apt go mvn micromamba);
