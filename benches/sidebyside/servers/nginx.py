"""nginx as a cache: `aio off` is its fastest on cached pages, `aio threads` uses its pool."""

import os
import re
import resource
from pathlib import Path

from ..machine import output_of, wait_until
from .base import Server

LOADER_DELAY = 60
# The origin's answer is cached for each URL and credential. The ping has no credential.
AUTH_REQUEST = """
    auth_request /admit;
    location ~ /uncacheable/ { auth_request off; proxy_pass http://origin; }
    location = /admit {
        internal;
        proxy_pass http://origin;
        proxy_cache_key "admit $http_authorization $request_uri";
    }"""


def nginx_command(program: str, directory: Path, main: str, http: str) -> list[str]:
    """Writes a config that keeps all of nginx's files in `directory`."""
    kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    temporary = "\n".join(f"{kind}_temp_path {directory}/{kind};" for kind in kinds)
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    config = directory / "nginx.conf"
    config.write_text(f"""
        daemon off;
        {"user root;" if os.getuid() == 0 else ""}
        pid {directory}/nginx.pid;
        error_log stderr;
        {main}
        events {{ worker_connections {min(descriptors, 16384)}; }}
        http {{
            {temporary}
            sendfile on;
            keepalive_requests 1000000000;
            {http}
        }}""")
    return [program, "-e", "stderr", "-c", str(config)]


class Nginx(Server):
    version_flag = "-v"
    aio = "off"

    def configure(self) -> list[str]:
        log = f"{self.directory}/access.log combined buffer=256k flush=1s"
        locations = "\n".join(
            f"location {prefix} {{ proxy_pass http://origin; }}" for prefix in self.prefixes()
        )
        # Paced as by default, the loader would drag on through many runs, and the manager would
        # fall far behind the fills.
        unpaced = " ".join(
            f"{helper}_files=1000000 {helper}_threshold=10s {helper}_sleep=1ms"
            for helper in ("loader", "manager")
        )
        http = f"""
            access_log {log if self.setup.access_log else "off"};
            aio {self.aio};
            tcp_nopush {"on" if self.setup.tcp_nopush else "off"};
            open_file_cache max=12000 inactive=10m;
            open_file_cache_valid 10m;
            proxy_cache_path {self.cache} keys_zone=objects:{self.setup.keys_zone_mib}m
                levels=1:2 use_temp_path=off max_size={self.setup.cache_mib}m inactive=1d {unpaced};
            proxy_cache objects;
            proxy_cache_lock on;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffer_size 32k;
            proxy_buffers 8 64k;
            proxy_busy_buffers_size 128k;
            proxy_max_temp_file_size 0;
            add_header Cache-Status $upstream_cache_status;
            upstream origin {{
                server 127.0.0.1:{self.around.origin_port};
                keepalive 128;
                keepalive_requests 1000000000;
            }}
            server {{
                listen 127.0.0.1:{self.port} backlog=4096;
                {self.tls() if self.setup.tls else ""}
                {AUTH_REQUEST if self.setup.authorize else ""}
                {locations}
            }}"""
        return nginx_command(self.program, self.directory, "worker_processes 1;", http)

    def await_index(self) -> float:
        """Its loader is a process that idles for a minute, loads, and exits."""
        before = len(self.processes.members())
        wait_until("the loader to exit", lambda: len(self.processes.members()) < before)
        return super().await_index() - LOADER_DELAY

    def tls(self) -> str:
        version = re.findall(r"\d+", output_of([self.program, "-v"]).partition("/")[2])
        has_directive = [int(part) for part in version[:3]] >= [1, 25, 1]
        return f"""
            listen 127.0.0.1:{self.tls_port} backlog=4096 ssl{";" if has_directive else ""}
                http2{" on" if has_directive else ""};
            ssl_protocols TLSv1.3;
            ssl_certificate {self.around.certificate};
            ssl_certificate_key {self.around.key};
            output_buffers 2 256k;"""


class NginxThreads(Nginx):
    aio = "threads"
