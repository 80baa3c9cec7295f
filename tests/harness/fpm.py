"""Debian's PHP-FPM."""

import socket
from glob import glob

from harness.waiting import free_port, wait_for


def fpm_server(cgroup, directory, workers, *pool_settings, opcache=True):
    """Starts a pool that keeps its sessions in `directory`, and returns its port."""
    port = free_port()
    settings = [f"error_log={directory}/fpm.log", "[shop]", f"listen=127.0.0.1:{port}"]
    settings += ["pm=static", f"pm.max_children={workers}", *pool_settings]
    (directory / "fpm.conf").write_text("\n".join(["[global]", *settings, ""]))
    options = [f"session.save_path={directory}", "session.gc_probability=0"]
    options += ["zend_extension=opcache", "opcache.file_update_protection=0"] * opcache
    cgroup.spawn(
        max(glob("/usr/sbin/php-fpm*")),
        *("--nodaemonize", "--allow-to-run-as-root", "--fpm-config", directory / "fpm.conf"),
        *("-n", *(f"-d{option}" for option in options)),
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listening, "PHP-FPM to listen")
    return port
