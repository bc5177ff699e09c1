//! A mirror of each kind, under `/KIND/`.

use std::sync::LazyLock;

use larder::internals::config::Config;

pub static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let route = |kind| {
        format!(
            "[[route]]\npath = '/{kind}/'\nmirror = '{kind}'\n\
             origin = 'https://origin.example/index'\nfile_hosts = 'files.example'\n"
        )
    };
    let routes = [
        "pypi",
        "npm",
        "cargo",
        "oci",
        "huggingface",
        "apt",
        "go",
        "maven",
        "conda",
    ]
    .map(route);
    Config::from_toml(&routes.concat(), "larder.toml").unwrap()
});
