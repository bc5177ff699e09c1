//! Headless Chromium, driven by its DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::support::*;

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    /// Every event so far: requests, exceptions and log entries.
    pub events: Vec<Value>,
    _profile: Setup,
}

impl Browser {
    pub fn start() -> Browser {
        let profile = Setup::new();
        // The protocol's pipes are descriptors 3 and 4. No name resolves, so nothing but the
        // test's own daemon can be reached. The sandbox does not start as root.
        let script = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
            --disable-background-networking --no-proxy-server \
            --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
            --user-data-dir=\"$0\" --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1";
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(profile.path("profile"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let mut answers = BufReader::new(child.stdout.take().unwrap())
            .split(0)
            .map_while(Result::ok);
        std::thread::spawn(move || {
            answers.try_for_each(|it| sender.send(serde_json::from_slice(&it).unwrap()))
        });

        let mut browser = Browser {
            child,
            messages,
            last_id: 0,
            session: None,
            events: vec![],
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": target["targetId"], "flatten": true }),
        );
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{message}\0").as_bytes())
            .expect("chromium is not running");
        loop {
            let message = self
                .messages
                .recv_timeout(DEADLINE)
                .expect("no answer from chromium");
            if message["id"] == self.last_id {
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({ "expression": expression, "returnByValue": true }),
        )["result"]["value"]
            .take()
    }

    /// What a reader sees of an element: nothing if it is hidden.
    pub fn text(&mut self, selector: &str) -> String {
        let visible = format!(
            "[...document.querySelectorAll({selector:?})].find((it) => it.checkVisibility())?.innerText"
        );
        self.evaluate(&visible)
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    #[track_caller]
    pub fn await_text(&mut self, selector: &str, text: &str) {
        wait_until(&format!("{text:?} in {selector}"), || {
            self.text(selector).contains(text)
        });
    }
}

impl Drop for Browser {
    /// Chromium ends, with its helpers, when its pipe closes; `wait` closes it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
