//! Starting under a limit on threads. Becoming another user and making a cgroup need root.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

/// Runs a command as a real user with no other processes, who may have 100 tasks.
fn under_user_limit(run: impl FnOnce(&[&str])) {
    let user = format!("--ruid={}", fastrand::u32(100_000..2_000_000_000));
    // Either capability would lift the limit.
    let without = "--bounding-set=-sys_resource,-sys_admin";
    run(&["prlimit", "--nproc=100", "setpriv", &user, without]);
}

struct Cgroup(PathBuf);

impl Cgroup {
    fn new(parent: &Path, most: &str) -> Cgroup {
        let group = Cgroup(parent.join(format!("larder-test-{}", fastrand::u64(..))));
        fs::create_dir(&group.0).unwrap();
        fs::write(group.0.join("pids.max"), most).unwrap();
        group
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn serves_reloads_and_stops(wrapper: &[&str], limit: &str) {
    let origin = Origin::always(Reply::fresh("hello"));
    let mut larder = Setup::new().origin(&origin).start_under(wrapper);
    larder.await_log(&format!("{limit} allows 100 tasks"));
    larder.get_hit("/a").assert_body("hello");
    let threads = larder.metric("larder_pool_threads", &[]);
    assert!((50.0..75.0).contains(&threads), "{threads}");
    for verb in ["reload", "ls"] {
        run(&mut wrapped(wrapper, &larder.command([verb]))).assert_success();
    }
    larder.stop();
}

#[test]
fn the_default_threads_fit_the_users_limit() {
    under_user_limit(|wrapper| serves_reloads_and_stops(wrapper, "(ulimit -u)"));
}

#[test]
fn the_default_threads_fit_the_limit_of_a_cgroup_further_up() {
    let version_1 = Path::new("/sys/fs/cgroup/pids");
    let root = if version_1.is_dir() {
        version_1
    } else {
        Path::new("/sys/fs/cgroup")
    };
    let outer = Cgroup::new(root, "100");
    if root != version_1 {
        fs::write(outer.0.join("cgroup.subtree_control"), "+pids").unwrap();
    }
    let inner = Cgroup::new(&outer.0, "max");
    let members = inner.0.join("cgroup.procs");
    let script = r#"echo $$ >"$0" && exec "$@""#;
    serves_reloads_and_stops(&["sh", "-c", script, members.to_str().unwrap()], "pids.max");
}

#[test]
fn stated_numbers_that_do_not_fit_are_named() {
    let origin = Origin::always(Reply::fresh("hello"));
    let setup = (Setup::new().origin(&origin)).config("[thread_pool.default]\nthreads = 64");
    under_user_limit(|wrapper| {
        let refusal = run(&mut wrapped(wrapper, &setup.serve_command()));
        for part in [
            "203 threads are needed",
            "`workers` = 2",
            "larder.toml:2",
            "`thread_pool.default.threads` = 64",
            "RLIMIT_NPROC (ulimit -u) allows 100 tasks",
        ] {
            refusal.assert_failure(part);
        }
    });
    assert!(!setup.cache_dir().exists());
}
