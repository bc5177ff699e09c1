//! `larder clients`.

use std::process::Command;

use serde_json::json;

use crate::support::*;

const KINDS: [&str; 8] = [
    "pypi",
    "npm",
    "cargo",
    "go",
    "maven",
    "conda",
    "huggingface",
    "apt",
];

/// No origin is ever asked.
fn route(path: &str, kind: &str, keys: &str) -> String {
    format!(
        "[[route]]\npath = \"{path}\"\nmirror = '{kind}'\norigin = 'https://{kind}.example.org'\n{keys}\n"
    )
}

fn every_kind() -> String {
    KINDS
        .map(|kind| route(&format!("/{kind}/"), kind, ""))
        .concat()
        + &route("/", "oci", "")
}

#[track_caller]
fn clients(setup: &Setup, arguments: &[&str]) -> String {
    let output = setup.run([&["clients", "-c", "larder.toml"], arguments].concat());
    output.assert_success().stdout.clone()
}

/// The variables that a shell has after it has evaluated `script`.
fn evaluated(script: &str) -> Vec<String> {
    let output =
        run(Command::new("/bin/sh")
            .env_clear()
            .args(["-ec", "eval \"$0\"; /usr/bin/env", script]));
    assert_eq!(output.assert_success().stderr, "");
    let is_set = |line: &&str| {
        !["PWD=", "SHLVL=", "_="]
            .iter()
            .any(|own| line.starts_with(own))
    };
    let mut variables = Vec::from_iter(output.stdout.lines().filter(is_set).map(str::to_owned));
    variables.sort();
    variables
}

#[test]
fn a_shell_gets_every_variable_with_the_daemons_real_port() {
    let larder = Setup::new().config(every_kind()).start();
    let expected = [
        "CONDA_CHANNEL_ALIAS=http://@/conda",
        "GOPROXY=http://@/go",
        "HF_ENDPOINT=http://@/huggingface",
        "HF_HUB_DISABLE_XET=1",
        "MAMBA_CHANNEL_ALIAS=http://@/conda",
        "PIP_INDEX_URL=http://@/pypi/",
        "PIP_TRUSTED_HOST=@",
        "UV_DEFAULT_INDEX=http://@/pypi/",
        "YARN_NPM_REGISTRY_SERVER=http://@/npm",
        "YARN_REGISTRY=http://@/npm/",
        "YARN_UNSAFE_HTTP_WHITELIST=127.0.0.1",
        "npm_config_registry=http://@/npm/",
        "pnpm_config_registry=http://@/npm/",
    ];
    let expected = expected.map(|line| line.replace('@', &larder.address.to_string()));
    assert_eq!(evaluated(&clients(&larder, &[])), expected);
}

#[test]
fn the_flag_comes_before_public_url_and_that_before_the_listener() {
    let pip = |top: &str, keys: &str, flags: &[&str]| {
        let setup = Setup::new().config(format!(
            "listen = '0.0.0.0:81'\n{top}\n{}",
            route("/p/", "pypi", keys)
        ));
        let variables = evaluated(&clients(&setup, &[&["pip"], flags].concat()));
        assert!(!setup.cache_dir().exists());
        variables.join(" ")
    };
    let public = "public_url = 'https://cache.example.org'";
    assert_eq!(
        pip("", "", &[]),
        "PIP_INDEX_URL=http://127.0.0.1:81/p/ PIP_TRUSTED_HOST=127.0.0.1:81"
    );
    assert_eq!(
        pip("", "host = 'py.test'", &[]),
        "PIP_INDEX_URL=http://py.test:81/p/ PIP_TRUSTED_HOST=py.test:81"
    );
    assert_eq!(
        pip(public, "", &[]),
        "PIP_INDEX_URL=https://cache.example.org/p/"
    );
    let odd = "https://a.test/$(x);'y'";
    assert_eq!(
        pip(public, "", &["--url", odd]),
        format!("PIP_INDEX_URL={odd}/p/")
    );
}

#[test]
fn files_are_printed_ready_to_use() {
    let by_host = route("/", "oci", "name = 'second'\nhost = 'registry.example.org'");
    let routes = [
        route("/c/", "cargo", ""),
        route("/v2/hub/", "oci", "name = 'hub'"),
        by_host,
    ];
    let setup = Setup::new().config(routes.concat());
    let file = |arguments: &[&str]| {
        let text = clients(
            &setup,
            &[arguments, &["--file", "--url", "http://cache.test"]].concat(),
        );
        json!(text.parse::<toml::Table>().unwrap())
    };
    let source = json!({"crates-io": {"replace-with": "larder"}, "larder": {"registry": "sparse+http://cache.test/c/"}});
    assert_eq!(file(&["cargo"]), json!({"source": source}));
    let registry = json!({"location": "oci.example.org", "mirror": [{"location": "cache.test/hub", "insecure": true}]});
    assert_eq!(file(&["skopeo"]), json!({"registry": [registry]}));
    let host = json!({"http://cache.test/v2/hub": {"capabilities": ["pull", "resolve"], "override_path": true}});
    assert_eq!(
        file(&["containerd", "--mirror", "hub"]),
        json!({"host": host})
    );

    let all = setup
        .run(["clients", "containerd", "--json", "-c", "larder.toml"])
        .json();
    assert_eq!(
        all[1]["file"]["path"],
        "/etc/containerd/certs.d/registry.example.org/hosts.toml"
    );
    assert_eq!(all[1]["url"], "http://127.0.0.1:8080/");
}

#[test]
fn what_cannot_be_printed_is_an_error_with_its_remedy() {
    let two = route("/a/", "npm", "name = 'a'") + &route("/b/", "npm", "name = 'b'");
    let setup = Setup::new().config(two);
    assert!(clients(&setup, &["npm"]).contains("--mirror may also be b"));
    assert!(clients(&setup, &["npm", "--mirror", "b"]).contains(":8080/b/"));
    for (arguments, cause) in [
        (&["pip"][..], "pip needs a route with mirror = \"pypi\""),
        (&["npm", "--file"], "there is no file to print"),
        (&["--url", "cache.test"], "--url takes the cache's address"),
    ] {
        setup
            .run([&["clients", "-c", "larder.toml"], arguments].concat())
            .assert_failure(cause);
    }
    Setup::new()
        .run(["clients"])
        .assert_failure("no mirror is configured");
}
