"""Varnish, with its storage in a file."""

from .base import Server

PARAMETERS = {
    "thread_pools": 1,
    # These three let 10,000 connections wait their turn in place of being dropped.
    "thread_queue_limit": 20000,
    "listen_depth": 4096,
    "timeout_idle": 75,
    # Room for a large object is made by evicting thousands of small ones.
    "nuke_limit": 1000000,
}


class Varnish(Server):
    def configure(self) -> list[str]:
        routes = " else ".join(
            f'if (req.url ~ "^{prefix}") {{ set req.backend_hint = origin; }}'
            for prefix in self.prefixes()
        )
        config = self.directory / "default.vcl"
        config.write_text(f"""vcl 4.1;
            backend origin {{ .host = "127.0.0.1"; .port = "{self.around.origin_port}"; }}
            sub vcl_recv {{ {routes if self.setup.routes > 1 else ""} }}
            """)
        return [
            *(self.program, "-F", "-j", "none", "-T", "none", "-f", str(config)),
            *("-n", str(self.directory / "state"), "-a", f"127.0.0.1:{self.port}"),
            *("-s", f"file,{self.cache}/storage,{self.setup.cache_mib}M"),
            *(f"-p{name}={value}" for name, value in PARAMETERS.items()),
        ]
