"""Certificates, password hashes, and daemons that are reached through them."""

import base64
import ctypes
import json
import socket
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPConnection

from harness.daemon import Daemon
from harness.http import JSON, Reply
from harness.waiting import wait_for

BARE = "--collector.disable-defaults"
ELLIPTIC = "ec -pkeyopt ec_paramgen_curve:P-256"


def bcrypt(password, cost=4):
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return crypt(password.encode(), f"$2y${cost:02}${'salt' * 5}.e".encode()).decode()


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def issue(directory, name, *extensions, by=None, key=ELLIPTIC):
    """Writes NAME.crt and NAME.key. Without `by`, it is an authority."""
    command = f"openssl req -x509 -noenc -days 2 -newkey {key} -subj /CN={name}"
    command += f" -out {name}.crt -keyout {name}.key"
    command += "".join(f" -addext {extension}" for extension in extensions)
    if by:
        command += f" -CA {by}.crt -CAkey {by}.key -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)


def issue_all(directory):
    for authority in ("ca", "other-ca"):
        issue(directory, authority)
    for server in ("server", "next"):
        issue(directory, server, "subjectAltName=IP:127.0.0.1", by="ca")
    issue(directory, "client", "subjectAltName=DNS:prometheus,IP:127.0.0.9", by="ca")
    issue(directory, "colleague", "subjectAltName=DNS:prometheus.test", by="ca")
    issue(directory, "stranger", "subjectAltName=DNS:prometheus", by="other-ca")
    issue(directory, "not-a-client", "extendedKeyUsage=serverAuth", by="ca")


def tls(**more):
    return {"tls_server_config": {"cert_file": "server.crt", "key_file": "server.key", **more}}


def mutual_tls(client_auth_type="RequireAndVerifyClientCert", client_ca_file="ca.crt", **more):
    return tls(client_auth_type=client_auth_type, client_ca_file=client_ca_file, **more)


def users(cost=4, **passwords):
    return {"basic_auth_users": {name: bcrypt(word, cost) for name, word in passwords.items()}}


def ask(connection, path="/-/healthy", headers=None, method="GET", body=None):
    connection.request(method, path, body, {**(JSON if body else {}), **(headers or {})})
    reply = connection.getresponse()
    return Reply(reply.status, reply.headers, reply.read())


class SecuredDaemon(Daemon):
    """Its --web.config.file lies in `directory`, beside the certificates."""

    def __init__(self, directory, settings, flags, **popen):
        self.directory = directory
        self.file = directory / "web.yml"
        self.configure(settings)
        self.context = self.client() if "tls_server_config" in settings else None
        super().__init__([f"--web.config.file={self.file}", *flags], directory / "log", **popen)

    def configure(self, settings):
        """JSON is YAML too."""
        self.file.write_text(json.dumps(settings))

    def wait_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            return " is ready" in self.log

        wait_for(ready, "the daemon to be ready", timeout=120, interval=0.01)

    def client(self, name=None):
        context = ssl.create_default_context(cafile=self.directory / "ca.crt")
        if name:
            context.load_cert_chain(self.directory / f"{name}.crt", self.directory / f"{name}.key")
        return context

    def dial(self, source=None):
        """A socket with no handshake yet, which buffers little."""
        raw = socket.socket()
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
        raw.settimeout(60)
        # bind() draws from the ports that free_port() promises to others, and connect() does not.
        if source:
            raw.bind((source, 0))
        raw.connect(("127.0.0.1", self.port))
        return raw

    def open(self, context=None, **dial):
        raw, context = self.dial(**dial), context or self.context
        return context.wrap_socket(raw, server_hostname="127.0.0.1") if context else raw

    def connect(self, context=None, **dial):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.sock, connection.auto_open = self.open(context, **dial), False
        return closing(connection)

    def get(self, path, headers=None, context=None, **dial):
        with self.connect(context, **dial) as connection:
            return ask(connection, path, headers)

    def admits(self, context):
        try:
            return self.get("/-/healthy", context=context).status == 200
        except (ssl.SSLError, ConnectionError):
            return False
