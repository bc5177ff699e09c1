//! Headless Chromium, driven by its DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

/// By its width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Screen {
    Desktop = 1280,
    Phone = 360,
}

pub struct Browser {
    screen: Screen,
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
            screen: Screen::Desktop,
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
        let started = Instant::now();
        wait_until(&format!("{text:?} in {selector}"), || {
            let seen = self.text(selector);
            let is_there = seen.contains(text);
            assert!(
                is_there || started.elapsed() < DEADLINE,
                "no {text:?} in {selector}: {seen}"
            );
            is_there
        });
    }

    /// Runs before the scripts of every page that is opened from now on.
    pub fn preload(&mut self, source: &str) {
        self.call("Page.enable", json!({}));
        self.call(
            "Page.addScriptToEvaluateOnNewDocument",
            json!({ "source": source }),
        );
    }

    pub fn set_screen(&mut self, screen: Screen) {
        let is_phone = screen == Screen::Phone;
        let size = json!({ "width": screen as u32, "height": 740, "deviceScaleFactor": 1, "mobile": is_phone });
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.call(
            "Emulation.setTouchEmulationEnabled",
            json!({ "enabled": is_phone }),
        );
        self.call(
            "Emulation.setFocusEmulationEnabled",
            json!({ "enabled": true }),
        );
        self.screen = screen;
    }

    /// Taps on a phone, and clicks otherwise, at this share of the element's width.
    pub fn point_at(&mut self, selector: &str, share: f64) {
        let place = self.evaluate(&format!(
            "{{ const it = document.querySelector({selector:?}); it.scrollIntoView({{ block: 'center' }});
                const box = it.getBoundingClientRect(); [box.x + box.width * {share}, box.y + box.height / 2] }}"
        ));
        let (x, y) = (&place[0], &place[1]);
        assert!(x.is_number(), "no {selector}");
        if self.screen == Screen::Phone {
            for (kind, points) in [
                ("touchStart", json!([{ "x": x, "y": y }])),
                ("touchEnd", json!([])),
            ] {
                self.call(
                    "Input.dispatchTouchEvent",
                    json!({ "type": kind, "touchPoints": points }),
                );
            }
        } else {
            for kind in ["mouseMoved", "mousePressed", "mouseReleased"] {
                let event =
                    json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
                self.call("Input.dispatchMouseEvent", event);
            }
        }
    }

    pub fn press(&mut self, key: &str) {
        let (modifiers, key) = key.strip_prefix("Shift+").map_or((0, key), |key| (8, key));
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            " " => (32, " "),
            "End" => (35, ""),
            "ArrowLeft" => (37, ""),
            "ArrowRight" => (39, ""),
            _ => panic!("no code for {key}"),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "modifiers": modifiers, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn has_focus(&mut self, selector: &str) -> bool {
        self.evaluate(&format!("document.activeElement.matches({selector:?})")) == true
    }

    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        let is_behind = self.evaluate(&format!(
            "document.activeElement.compareDocumentPosition(document.querySelector({selector:?})) & Node.DOCUMENT_POSITION_PRECEDING"
        ));
        for _ in 0..50 {
            if self.has_focus(selector) {
                return;
            }
            self.press(if is_behind == 0 { "Tab" } else { "Shift+Tab" });
        }
        panic!("the Tab key does not reach {selector}");
    }

    /// By a tap on a phone, and otherwise by the keyboard alone.
    #[track_caller]
    pub fn activate(&mut self, selector: &str) {
        if self.screen == Screen::Phone {
            return self.point_at(selector, 0.5);
        }
        self.tab_to(selector);
        self.press(" ");
    }

    /// Replaces a field's text, having reached it as `activate` would.
    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        match self.screen {
            Screen::Phone => self.point_at(selector, 0.5),
            Screen::Desktop => self.tab_to(selector),
        }
        wait_until("the focus", || self.has_focus(selector));
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Each role and name that a screen reader is given.
    pub fn accessible_names(&mut self) -> Vec<[String; 2]> {
        let tree = self.call("Accessibility.getFullAXTree", json!({}));
        let nodes = tree["nodes"].as_array().unwrap().iter();
        let text = |part: &Value| part["value"].as_str().unwrap_or_default().trim().to_owned();
        (nodes.filter(|node| node["ignored"] == false))
            .map(|node| [text(&node["role"]), text(&node["name"])])
            .collect()
    }
}

impl Drop for Browser {
    /// Chromium ends, with its helpers, when its pipe closes; `wait` closes it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
