"""Apache Traffic Server 9."""

import os
import shutil
import time

from .base import Server

# It refuses to run as root.
USER = "trafficserver"
DIRECTORY_SYNC_SECONDS = 5


class TrafficServer(Server):
    has_ram_cache = True
    uses_page_cache = False

    def configure(self) -> list[str]:
        around, is_root = self.around, os.getuid() == 0
        ports = f"{self.port}:ip-in=127.0.0.1"
        if self.setup.tls:
            ports += f" {self.tls_port}:ssl:ip-in=127.0.0.1"
        records: dict[str, object] = {
            "admin.user_id": USER if is_root else "#-1",
            # At the default of 5 MiB it declines to store most of a burst of large objects.
            "cache.agg_write_backlog": 128 << 20,
            "cache.dir.sync_frequency": DIRECTORY_SYNC_SECONDS,
            "cache.ram_cache.size": 256 << 20,
            "crash_log_helper": "NULL",
            # No name is ever looked up, but it needs a resolver's address to start.
            "dns.nameservers": f"127.0.0.1:{around.origin_port}",
            "dns.resolv_conf": "NULL",
            "exec_thread.affinity": 0,
            "exec_thread.autoconfig": 0,
            "exec_thread.limit": 1,
            "http.server_ports": ports,
            "http.wait_for_cache": 1,
            "local_state_dir": self.directory,
            "log.logfile_dir": self.directory,
            "log.logging_enabled": 0,
            "net.listen_backlog": 4096,
        }
        if self.setup.all_in_ram:
            records |= {
                "cache.ram_cache.size": self.setup.cache_mib << 20,
                # By default it takes an object on its second read, and none over 4 MiB.
                "cache.ram_cache.use_seen_filter": 0,
                "cache.ram_cache_cutoff": self.setup.cache_mib << 20,
            }
        origin = f"http://127.0.0.1:{around.origin_port}"
        files = {
            "records.config": [
                f"CONFIG proxy.config.{name} {'INT' if isinstance(value, int) else 'STRING'} {value}"
                for name, value in records.items()
            ],
            "remap.config": [f"map {prefix} {origin}{prefix}" for prefix in self.prefixes()],
            "storage.config": [f"{self.cache} {self.setup.cache_mib}M"],
            "ssl_multicert.config": [
                f"dest_ip=* ssl_cert_name={around.certificate} ssl_key_name={around.key}"
            ],
            "ip_allow.yaml": [
                "ip_allow:",
                "  - { apply: in, ip_addrs: 127.0.0.1, action: allow, methods: ALL }",
            ],
        }
        settings = self.directory / "etc"
        settings.mkdir()
        for name, lines in files.items():
            (settings / name).write_text("\n".join(lines) + "\n")
        if is_root:
            for path in (self.directory, *self.directory.rglob("*")):
                shutil.chown(path, USER)
        self.environment["PROXY_CONFIG_CONFIG_DIR"] = str(settings)
        return [self.program]

    def restart(self) -> None:
        # What it has stored since its directory was last written would be lost.
        time.sleep(max(0, self.last_fill + 2 * DIRECTORY_SYNC_SECONDS - time.monotonic()))
        super().restart()
