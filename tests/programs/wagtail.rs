//! A Wagtail site on two gunicorn workers, behind the website recipe.

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::*;

/// The middleware gives every page a `max-age`, a user's own too.
const SETTINGS: &str = r#"
from .base import INSTALLED_APPS, MIDDLEWARE
INSTALLED_APPS += ["wagtail.contrib.frontend_cache"]
MIDDLEWARE.insert(0, "django.middleware.cache.UpdateCacheMiddleware")
MIDDLEWARE.insert(0, "whitenoise.middleware.WhiteNoiseMiddleware")
WHITENOISE_MAX_AGE = 600
MIDDLEWARE += ["django.middleware.cache.FetchFromCacheMiddleware"]
CACHES = {"default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WAGTAIL_ENABLE_UPDATE_CHECK = False
WAGTAILFRONTENDCACHE = {
    "larder": {"BACKEND": "wagtail.contrib.frontend_cache.backends.HTTPBackend", "LOCATION": "CACHE_URL"}
}
"#;

const CONTENT: &str = r#"
from django.contrib.auth.models import User
from django.core.management import call_command
from wagtail.models import Site
call_command("migrate", verbosity=0)
Site.objects.update(hostname="site.test", port=80)
for name in ["first", "second"]:
    User.objects.create_superuser(name, password=name)
"#;

struct Site {
    larder: Larder,
    config: String,
    server: Process,
    _port: Port,
}

impl Site {
    fn start() -> Site {
        let port = Port::reserve();
        let config = recipe(
            "website",
            &[
                ("http://127.0.0.1:9000", &port.url()),
                ("# purge_from", "purge_from"),
            ],
        );
        let larder = Setup::new().config(&config).start();
        let command = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(larder.path("cms"));
            // The site purges with urllib, which would obey a proxy's variables.
            command
                .env("no_proxy", "*")
                .env("PYTHONPATH", ".")
                .env("HOME", ".");
            command
        };
        // With no deadline: migrating takes longer than any other wait here.
        let finish = |command: &mut Command| {
            let output = command.output().expect("wagtail");
            assert!(output.status.success(), "{output:?}");
        };
        std::fs::create_dir(larder.path("cms")).unwrap();
        finish(&mut command("wagtail", &["start", "cms", "."]));
        larder.write(
            "cms/cms/settings/local.py",
            SETTINGS.replace("CACHE_URL", &larder.url("")),
        );
        larder.write(
            "cms/home/templates/home/home_page.html",
            "{{ page.title }} for {{ request.user }}",
        );
        finish(&mut command(
            "django-admin",
            &["shell", "--settings=cms.settings.dev", "-c", CONTENT],
        ));
        let bind = format!("--bind={}", port.address());
        let arguments = [
            &*bind,
            "--workers=2",
            "--timeout=0",
            "--preload",
            "cms.wsgi",
        ];
        let server = Process::spawn(&mut command("gunicorn", &arguments));
        wait_until("the site", || {
            larder
                .send(Visitor::default().asks("GET", "/admin/login/"))
                .status
                == 200
        });
        Site {
            larder,
            config,
            server,
            _port: port,
        }
    }
}

impl Drop for Site {
    /// A kill would orphan its workers.
    fn drop(&mut self) {
        self.server.signal(Signal::INT);
        wait_until("gunicorn to stop", || self.server.has_exited());
    }
}

#[derive(Default)]
struct Visitor {
    cookies: BTreeMap<String, String>,
}

impl Visitor {
    fn tracked(id: usize) -> Visitor {
        let cookies = [
            ("_ga", format!("GA1.1.{id}")),
            ("_ga_ABC", format!("GS1.{id}")),
        ];
        let cookies = cookies.map(|(name, value)| (name.to_owned(), value)).into();
        Visitor { cookies }
    }

    fn logged_in(larder: &Larder, name: &str) -> Visitor {
        let mut user = Visitor::tracked(0);
        user.get(larder, "/admin/login/");
        user.post(
            larder,
            "/admin/login/",
            &format!("username={name}&password={name}"),
        );
        user
    }

    fn asks(&self, method: &str, target: &str) -> Request {
        let request = Request::new(method, target).with("Host", "site.test");
        let cookies = self
            .cookies
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        match Vec::from_iter(cookies).join("; ") {
            line if line.is_empty() => request,
            line => request.with("Cookie", line),
        }
    }

    fn send(&mut self, larder: &Larder, request: Request) -> Response {
        let response = larder.send(request);
        for line in response.headers.all("set-cookie") {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.to_owned(), value.to_owned());
        }
        response
    }

    fn get(&mut self, larder: &Larder, target: &str) -> Response {
        self.send(larder, self.asks("GET", target))
    }

    #[track_caller]
    fn post(&mut self, larder: &Larder, target: &str, fields: &str) {
        let form = format!("csrfmiddlewaretoken={}&{fields}", self.cookies["csrftoken"]);
        let request = self.asks("POST", target).with_body(form);
        let request = request.with("Content-Type", "application/x-www-form-urlencoded");
        self.send(larder, request).assert_status(302);
    }

    /// The head of a document's upload, and its body.
    fn upload(&self, name: &str, file: Pattern) -> (Request, Vec<u8>) {
        let part =
            |name: &str| format!("--part\r\nContent-Disposition: form-data; name=\"{name}\"");
        let fields = format!(
            "{}\r\n\r\n{}\r\n{}\r\n\r\n{name}\r\n{}; filename=\"{name}.zip\"\r\n\r\n",
            part("csrfmiddlewaretoken"),
            self.cookies["csrftoken"],
            part("title"),
            part("file"),
        );
        let body = [fields.as_bytes(), &file.to_vec(), b"\r\n--part--\r\n"].concat();
        let request = self.asks("POST", "/admin/documents/add/");
        let request = request.with("Content-Type", "multipart/form-data; boundary=part");
        (request.with("Content-Length", body.len()), body)
    }
}

#[test]
fn users_keep_their_own_pages_visitors_share_one_and_wagtail_purges_it() {
    let site = Site::start();
    let larder = &site.larder;
    let crowd_sees = |page: &'static str| {
        Visitor::tracked(0)
            .get(larder, "/")
            .assert_miss()
            .assert_body(page);
        larder.get_hit(Visitor::tracked(0).asks("GET", "/"));
        for id in 1..=40 {
            Visitor::tracked(id)
                .get(larder, "/")
                .assert_hit()
                .assert_body(page);
        }
    };
    crowd_sees("Home for AnonymousUser");

    let mut users = ["first", "second"].map(|name| (name, Visitor::logged_in(larder, name)));
    for _ in 0..2 {
        for (name, user) in &mut users {
            user.get(larder, "/")
                .assert_body(format!("Home for {name}"));
            let account = user.get(larder, "/admin/").assert_status(200).text();
            assert!(
                account.contains(&format!("\"name\": \"{name}\"")),
                "{account}"
            );
        }
    }
    Visitor::tracked(1)
        .get(larder, "/admin/")
        .assert_status(302);
    let style = "/static/wagtailadmin/css/core.css";
    larder.get_hit(users[0].1.asks("GET", style));
    let plain = users[1].1.get(larder, style).assert_hit().body.len();
    let packed = larder.get_hit(
        users[1]
            .1
            .asks("GET", style)
            .with("Accept-Encoding", "gzip, br"),
    );
    assert!(packed.header("content-encoding") == Some("br") && packed.body.len() < plain / 4);

    for ((_, user), (title, page)) in users.iter_mut().zip([
        ("News", "News for AnonymousUser"),
        ("More", "More for AnonymousUser"),
    ]) {
        let fields = format!("title={title}&slug=home&action-publish=1");
        user.post(larder, "/admin/pages/3/edit/", &fields);
        crowd_sees(page);
    }

    // Each user stops just short of the end of an upload. That is one for each of the site's workers.
    let files = [1, 2].map(|number| Pattern::new("document", number, 2 * MIB));
    let stall = || {
        Vec::from_iter(users.iter().zip(files).map(|((name, user), file)| {
            let (mut client, (head, mut body)) = (larder.connect(), user.upload(name, file));
            let rest = body.split_off(body.len() - 100);
            client.write(head.with_body(body));
            (client, rest)
        }))
    };
    let search =
        || Visitor::tracked(1).get(larder, &format!("/search/?query={}", fastrand::u64(..)));
    let stalled = stall();
    for _ in 0..5 {
        search().assert_miss().assert_status(200);
    }
    for (index, (mut client, rest)) in stalled.into_iter().enumerate() {
        client.wire.write(rest).unwrap();
        client.response().assert_status(302);
        let link = format!("/documents/{}/{}.zip", index + 1, users[index].0);
        Visitor::tracked(1)
            .get(larder, &link)
            .assert_body(files[index]);
    }

    // The control: unbuffered, the same uploads do hold the site.
    let unbuffered = site
        .config
        .replace("buffer_uploads = true", "timeout = '1s'");
    larder.write("larder.toml", unbuffered);
    larder.run(["reload"]).assert_success();
    let _stalled = stall();
    wait_until("the site to be held", || search().status == 504);
}
