"""Temporary Postgres, Redis and soilcal processes on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import SkipTest

import httpx
import psutil
import psycopg
import redis

from models_store.tables.base import generate_id
from service.client import Client

ROOT = Path(__file__).parents[2]
SMALL_DISK_BYTES = 128 * 2**20
ADMIN_KEY = "an-admin-key-for-tests-0123456789"
SOILCAL = [sys.executable, "-m", "service.cli"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=120):
    """Poll `condition`, and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_seconds} s"
        time.sleep(0.05)
    return value


def make_environment(**settings):
    variables = {f"SOILCAL_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | variables | {"PYTHONPATH": str(ROOT)}


def find_program(name):
    postgres_directories = map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *postgres_directories]))
    if not path:
        raise SkipTest(f"{name} is not installed")
    return path


class Process:
    """A server that can be stopped, killed and started again."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = [str(part) for part in command], log, options

    def is_ready(self):
        return True

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        wait_until(self._is_up)
        return self

    def list_descendants(self, command_part=""):
        """Return the live descendant processes whose command line contains `command_part`."""
        matches = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if command_part in " ".join(child.cmdline()):
                    matches.append(child)
        return matches

    def stop(self, signal_number=None):
        self.process.send_signal(signal_number or self.stop_signal)
        self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(psycopg.OperationalError, redis.ConnectionError, httpx.TransportError):
            return self.is_ready()


class Postgres(Process):
    stop_signal = signal.SIGINT

    def __init__(self):
        initdb, postgres = find_program("initdb"), find_program("postgres")
        # Postgres refuses to run as root, and other users cannot read pytest's directories.
        self.directory, self.port = Path(tempfile.mkdtemp()), find_free_port()
        options = {"cwd": self.directory}
        if os.geteuid() == 0:
            shutil.chown(self.directory, "nobody")
            options["user"] = "nobody"
        data = self.directory / "data"
        create = [initdb, data, "--no-sync", "--auth=trust", "-U", "soilcal", "-E", "UTF8"]
        subprocess.run([*create, "--no-locale"], check=True, capture_output=True, **options)
        command = [postgres, "-D", data, "-F", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        super().__init__(command, self.directory / "log", **options)

    def get_url(self, database):
        return f"postgresql://soilcal@127.0.0.1:{self.port}/{database}"

    def is_ready(self):
        with psycopg.connect(self.get_url("postgres")):
            return True

    def create_database(self):
        name = f"test_{generate_id()}"
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)


class Redis(Process):
    def __init__(self, directory):
        port = find_free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        command = [find_program("redis-server"), "--appendonly", "yes", "--bind", "127.0.0.1"]
        super().__init__([*command, "--port", port, "--dir", directory], directory / "redis.log")

    def is_ready(self):
        with redis.Redis.from_url(self.url) as connection:
            return connection.ping()


class Api(Process):
    def __init__(self, log, env, workers):
        port = find_free_port()
        self.client = Client(f"http://127.0.0.1:{port}", ADMIN_KEY, trust_env=False)
        super().__init__([*SOILCAL, "serve", "--port", port, "--workers", workers], log, env=env)

    def is_ready(self):
        return self.client.http.get("/readyz").is_success


class Deployment:
    """A service started by soilcal's own commands: a cluster if `postgres` is given."""

    def __init__(self, directory, postgres=None, workers=2, **settings):
        self.postgres, self.redis, self.workers = postgres, None, []
        if postgres:
            self.redis = Redis(directory)
            settings |= {"database_url": postgres.create_database(), "broker_url": self.redis.url}
        self.settings = {"home": directory, "admin_key": ADMIN_KEY, "precompile": False, **settings}
        self.env = make_environment(**self.settings)
        if postgres:
            logs = [directory / f"worker-{number}.log" for number in range(workers)]
            self.workers = [Process([*SOILCAL, "worker"], log, env=self.env) for log in logs]
        self.api = Api(directory / "api.log", self.env, workers)
        self.client = self.api.client
        self.processes = [part for part in (self.redis, *self.workers, self.api) if part]

    def __enter__(self):
        try:
            for process in self.processes:
                process.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in reversed(self.processes):
            if hasattr(process, "process"):
                process.stop()


def create_certificate(directory, host):
    """Write a self-signed certificate for `host`, and return the certificate and key paths."""
    certificate_path, key_path = directory / f"{host}.crt", directory / f"{host}.key"
    extension = f"subjectAltName={'IP' if host[0].isdigit() else 'DNS'}:{host}"
    new_key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        key_path,
    ]
    request = [
        find_program("openssl"),
        "req",
        "-x509",
        "-subj",
        f"/CN={host}",
        "-addext",
        extension,
    ]
    subprocess.run([*request, *new_key, "-out", certificate_path], check=True, capture_output=True)
    return certificate_path, key_path


@contextmanager
def mount_small_disk(directory, size=SMALL_DISK_BYTES):
    """Mount a tmpfs of `size` bytes at `directory`, if this user may mount."""
    directory.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", directory]
    if os.geteuid() == 0:
        subprocess.run(mount, check=False)
    try:
        yield directory
    finally:
        if directory.is_mount():
            subprocess.run(["umount", "--lazy", directory], check=True)
