//! What the examples take for granted: an origin, a running daemon, and the files that they name.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use super::PROJECT;
use crate::support::*;

/// Names in a URL that is given to `larder`, which asks only its own origins.
const PUBLIC_HOSTS: [&str; 2] = ["example.com", "www.example.com"];

pub struct Stage {
    larder: Larder,
    /// What the examples say, and what stands for it here.
    substitutes: Vec<(&'static str, String)>,
    addresses: [SocketAddr; 4],
    /// The earlier commands that set a variable.
    assignments: String,
    _origin: Origin,
    _spare: Port,
}

impl Stage {
    pub fn new() -> Stage {
        let origin = Origin::start(|request| match request.path() {
            "/sitemap.xml" => Reply::fresh(
                "<urlset><url><loc>https://www.example.com/news/today</loc></url></urlset>",
            ),
            path => Reply::fresh(format!("this is {path}")).with("Surrogate-Key", "product-42"),
        });
        let config = format!(
            "origin = '{}'\nadmin_token.file = 'etc/token'",
            origin.url()
        );
        let setup = Setup::new().config(config);
        setup.write("etc/token", "an-example-token");
        let (larder, spare) = (setup.start(), Port::reserve());
        let addresses = [
            origin.address(),
            larder.address,
            larder.admin_address,
            spare.address(),
        ];
        let [site, public, admin, unused] = addresses.map(|address| address.to_string());
        let substitutes = vec![
            ("127.0.0.1:9000", site),
            ("https://origin.example.com", origin.url()),
            ("https://files.example.com", origin.url()),
            ("127.0.0.1:8080", public.clone()),
            ("balancer.internal", public),
            ("127.0.0.1:9180", admin.clone()),
            ("cache1:9180", admin.clone()),
            ("cache2:9180", admin.clone()),
            ("10.0.0.1:9180", admin.clone()),
            ("10.0.0.2:9180", admin),
            ("10.0.0.9:4222", unused.clone()),
            ("listen 80;", format!("listen {unused};")),
            ("/etc/larder/", "etc/".to_owned()),
            (
                "/var/cache/larder",
                larder.cache_dir().display().to_string(),
            ),
            ("/var/cache/nginx", "nginx-cache".to_owned()),
            ("/var/lib/nats", "nats".to_owned()),
        ];
        let stage = Stage {
            larder,
            substitutes,
            addresses,
            assignments: String::new(),
            _origin: origin,
            _spare: spare,
        };
        stage.furnish();
        stage
    }

    fn furnish(&self) {
        for (name, shipped) in [
            ("etc/larder.toml", "packaging/debian/larder.toml"),
            ("node.toml", "config/fleet/node.toml"),
            ("haproxy.cfg", "config/fleet/haproxy.cfg"),
            ("alerts.yml", "config/monitoring/alerts.yml"),
        ] {
            let text = fs::read_to_string(format!("{PROJECT}/{shipped}")).unwrap();
            self.larder.write(name, self.localised(&text));
        }
        self.larder
            .write("urls.txt", "/logo.png\n/video/talk.mp4\n");
        self.larder.run(["warm", "urls.txt"]).assert_success();
    }

    pub fn write_example(&self, text: &str) {
        self.larder.write("example", self.localised(text));
    }

    /// Runs one line in bash, which finds no program but those of `programs.sh`.
    pub fn run(&mut self, command: &str) -> Result<(), String> {
        let command = self.localised(command.split(" # ").next().unwrap().trim_end());
        self.require_own_addresses(&command)?;
        // Some examples purge, and others need something to list.
        self.larder.get_hit("/news/today");
        let programs = r#"source "$project/tests/programs/manual/programs.sh""#;
        let script = format!("{programs}\n{}{command}", self.assignments);
        let output = run(Command::new("bash")
            .args(["-c", &script])
            .current_dir(self.larder.path(""))
            .env("binary", larder_command().get_program())
            .env("project", PROJECT));
        if !output.status.success() {
            return Err(output.stdout + &output.stderr);
        }
        if command
            .split_once('=')
            .is_some_and(|(name, _)| name.chars().all(char::is_lowercase))
        {
            self.assignments.extend([&command, "\n"]);
        }
        Ok(())
    }

    fn localised(&self, text: &str) -> String {
        let substitutes = self.substitutes.iter();
        substitutes.fold(text.to_owned(), |text, (example, own)| {
            text.replace(example, own)
        })
    }

    /// Keeps an example from reaching any server but the test's own.
    fn require_own_addresses(&self, command: &str) -> Result<(), String> {
        let words: Vec<_> = command.split([' ', '"', '\'', '=']).collect();
        for (before, word) in words.iter().zip(&words[1..]) {
            let is_contacted = ["--admin", "--via", "--origin", "--listen"].contains(before);
            let address = match word.split_once("://") {
                Some((_, rest)) => rest.split('/').next().unwrap(),
                None if is_contacted => word,
                None => continue,
            };
            let is_own = self.addresses.iter().any(|own| own.to_string() == address);
            let is_only_named =
                PUBLIC_HOSTS.contains(&address) && !is_contacted && command.starts_with("larder ");
            if !is_own && !is_only_named {
                return Err(format!("{address} is not on the stage"));
            }
        }
        Ok(())
    }
}
