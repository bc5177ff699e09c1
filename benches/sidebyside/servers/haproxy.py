"""HAProxy, with its small-object cache in memory. It keeps nothing on disk."""

from .base import Server


class HAProxy(Server):
    has_ram_cache = True
    uses_page_cache = False
    version_flag = "-v"

    def configure(self) -> list[str]:
        config = self.directory / "haproxy.cfg"
        config.write_text(f"""
            global
                nbthread 1
                maxconn 6000
            defaults
                mode http
                timeout connect 5s
                timeout client 60s
                timeout server 60s
                http-reuse always
            cache objects
                total-max-size 1024
                max-object-size 1048576
                max-age 86400
            listen front
                bind 127.0.0.1:{self.port}
                http-request cache-use objects
                http-response cache-store objects
                server origin 127.0.0.1:{self.around.origin_port}
            \n""")
        return [self.program, "-db", "-f", str(config)]
