"""larder, with its default settings but for what a row is about."""

from ..probe import answers
from .base import Server


class Larder(Server):
    has_ram_cache = True

    def configure(self) -> list[str]:
        setup, around = self.setup, self.around
        listeners = [f"127.0.0.1:{self.port}"]
        if setup.tls:
            listeners.append(f"127.0.0.1:{self.tls_port} tls")
        lines = [
            f"listen = {listeners}",
            f"admin = '127.0.0.1:{self.admin_port}'",
            f"max_size = '{setup.cache_mib}MiB'",
            f"workers = {setup.workers}",
        ]
        if setup.pool_reads:
            lines += ["aio = 'threads'", "memory = 0"]
        if setup.access_log:
            lines += ["access_log = 'access.log'"]
        if setup.tls:
            lines += ["[[certificate]]", f"chain = '{around.certificate}'", f"key = '{around.key}'"]
        origin = f"origin = 'http://127.0.0.1:{around.origin_port}'"
        for prefix in self.prefixes():
            lines += ["[[route]]", f"path = '{prefix}'", origin]
            if setup.compress:
                lines += ["compress = true"]
            if setup.authorize:
                lines += ["authorize = 'origin'", "authorize_ttl = '1d'"]
        config = self.directory / "larder.toml"
        config.write_text("\n".join(lines) + "\n")
        return [self.program, "serve", "--config", str(config)]

    def is_ready(self) -> bool:
        return super().is_ready() and answers(self.admin_port, "/readyz")
