//! `larder top` in a real terminal of 80x24.

use std::process::Command;

use crate::support::*;

/// A tmux server of the test's own, whose socket is in the daemon's directory.
struct Terminal(Setup);

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new("tmux");
        run(command
            .current_dir(self.0.path(""))
            .args(["-u", "-f", "/dev/null", "-S", "tmux"])
            .args(arguments))
    }

    /// The screen, once one of its lines has all of `words`.
    #[track_caller]
    fn await_line(&self, words: &[&str]) -> String {
        eventually(&format!("a line with {words:?}"), || {
            let screen = self.tmux(&["capture-pane", "-p"]).stdout;
            screen
                .lines()
                .any(|line| words.iter().all(|word| line.contains(word)))
                .then_some(screen)
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn top_fits_everything_follows_the_daemon_and_restores_the_terminal() {
    let origin = mixed_origin();
    let mut larder = Larder::start(&origin);
    larder.serve_mixed_traffic();
    let mut client = larder.connect();
    client.begin("/endless/film");
    let terminal = Terminal(larder.setup.clone());
    let script = format!(
        "'{}' top; echo exit $?; sleep 60",
        env!("CARGO_BIN_EXE_larder")
    );
    terminal
        .tmux(&["new-session", "-d", "-x", "80", "-y", "24", &script])
        .assert_success();

    terminal.await_line(&["Hit ratio", "60.0%"]);
    terminal.await_line(&["/account/*/", "set_cookie", "40.0 KiB"]);
    terminal.await_line(&["/endless/film", "900.0 KiB"]);
    terminal.await_line(&["default", "/96"]);
    // Had the escape been obeyed, its `31m` would be gone.
    let screen = terminal.await_line(&["&lt;b&gt;", "31m", "no_store"]);
    assert!(!screen.contains(['\u{9b}', '\u{202e}']), "{screen}");

    larder.get("/static/app.js");
    terminal.await_line(&["Hit ratio", "63.6%", "▇"]);

    terminal.tmux(&["send-keys", "r"]);
    terminal.await_line(&["MISSES BY REQUESTS"]);
    terminal.await_line(&["Faults 0; origins 1/1, disks 1/1, memory"]);
    origin.stop();
    larder.get("/static/new").assert_status(502);
    terminal.await_line(&["The origin of route \"default\" is failing"]);

    larder.kill();
    terminal.await_line(&["Not answering"]);
    larder.restart();
    terminal.await_line(&["No requests yet"]);

    terminal.tmux(&["send-keys", "q"]);
    assert!(!terminal.await_line(&["exit 0"]).contains("Hit ratio"));
}
