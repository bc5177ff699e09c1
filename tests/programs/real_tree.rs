//! nginx serves the Rust toolchain's `lib` folder, which has tiny files and huge ones, and curl
//! fetches it through larder.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::*;

fn toolchain_lib() -> PathBuf {
    let output = run(Command::new("rustc").args(["--print", "sysroot"]));
    Path::new(output.assert_success().stdout.trim()).join("lib")
}

fn checksums(tree: &Path) -> Vec<String> {
    let mut find = Command::new("find");
    find.current_dir(tree)
        .args([".", "-type", "f", "-exec", "sha256sum", "{}", "+"]);
    let mut lines = Vec::from_iter(
        run(&mut find)
            .assert_success()
            .stdout
            .lines()
            .map(String::from),
    );
    lines.sort();
    lines
}

fn start_nginx(setup: &Setup, port: &Port, root: &Path) -> Process {
    let kinds = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"];
    let temporary = kinds
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let (address, root) = (port.address(), root.display());
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ {temporary} access_log access.log; sendfile on;
                 server {{ listen {address}; root {root:?}; expires 1h; }} }}"
    );
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-p"]).arg(setup.path(""));
    let nginx = Process::spawn(nginx.arg("-c").arg(setup.write("nginx.conf", config)));
    wait_until("nginx", || TcpStream::connect(address).is_ok());
    nginx
}

#[test]
fn a_real_tree_comes_through_exactly_and_only_its_first_pass_reaches_the_origin() {
    let (tree, port) = (toolchain_lib(), Port::reserve());
    let expected = checksums(&tree);
    assert!(expected.len() > 20, "{expected:?}");
    let setup = Setup::new().flags(["--origin", &port.url()]);
    let _nginx = start_nginx(&setup, &port, &tree);
    let mut larder = setup.start();

    let pass = |larder: &Larder| {
        let transfer = |line: &String| {
            let (_, path) = line.split_once("  .").unwrap();
            format!("url = {}\noutput = copy{path}\n", larder.url(path))
        };
        let list = setup.write(
            "transfers",
            String::from_iter(expected.iter().map(transfer)),
        );
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--fail",
            "--noproxy",
            "*",
            "--create-dirs",
        ]);
        curl.args(["--parallel", "--parallel-max", "8", "--config"])
            .arg(list);
        run(curl.current_dir(setup.path(""))).assert_success();
        assert_eq!(checksums(&setup.path("copy")), expected);
        fs::remove_dir_all(setup.path("copy")).unwrap();
        let fetches = fs::read_to_string(setup.path("access.log")).unwrap();
        assert_eq!(fetches.lines().count(), expected.len(), "{fetches}");
    };
    pass(&larder);
    pass(&larder);
    // Whatever finished a second before the kill is promised to be a hit.
    std::thread::sleep(Duration::from_secs(1));
    larder.kill();
    larder.restart();
    pass(&larder);
}
