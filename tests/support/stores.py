"""Real servers of MySQL, MariaDB, Redis, Valkey and MongoDB, on loopback.

Each has the methods of `Postgres` that the cluster's tests and the benchmarks use.
"""

import getpass
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pymongo
import pymysql
import pytest
import redis

from tests.support.postgres import MissingProgramError, free_port
from tests.support.server import wait_for

_TOOLS = Path(__file__).parents[2] / ".tools/stores"
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def find(program, package):
    """Where `make stores` or Debian puts it."""
    folders = [str(_TOOLS / package / "bin"), os.environ["PATH"], "/usr/sbin"]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return found
    from_debian = package in ("mariadb-server", "redis-server")
    way = f"apt-get install {package}" if from_debian else "make stores"
    raise MissingProgramError(f"this needs {program}: put it on PATH, or run `{way}`")


class _Server:
    """`with MySQL() as server`. Without `fsync` its files are in memory, and survive `crash`."""

    def __init__(self, *options, fsync=False):
        self.options, self._parent = options, None if fsync else _MEMORY
        self.port, self.password = free_port(), secrets.token_hex(12)
        self._numbers, self._processes = count(1), {}

    def __enter__(self):
        self._program = find(self.program, self.package)
        self.directory = Path(tempfile.mkdtemp(prefix="duebell-store-", dir=self._parent))
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.directory)

    def create(self):
        pass

    def start(self):
        self._run(self.port)
        self._await(self.ping)

    def crash(self):
        for port in list(self._processes):
            self._kill(port)

    def add_standby(self):
        """Their replicas are asynchronous, or there from the start."""

    def _run(self, port):
        with (self.directory / "log").open("a") as log:
            command = [self._program, *self.arguments(port), *self.options]
            output = {"stdout": log, "stderr": log}
            self._processes[port] = subprocess.Popen(command, cwd=self.directory, **output)

    def _kill(self, port):
        with self._processes.pop(port) as process:
            process.kill()

    def _await(self, check):
        def is_done():
            assert all(each.poll() is None for each in self._processes.values()), log()
            with suppress(self.error):
                return check()

        def log():
            return (self.directory / "log").read_text()[-2000:]

        wait_for(is_done, log, patience=120)


class MySQL(_Server):
    program, package, error = "mysqld", "mysql-server", pymysql.Error
    _own = "--mysqlx=OFF", "--performance-schema=OFF", "--innodb-redo-log-capacity=96M"

    def _common(self):
        return ["--no-defaults", f"--datadir={self.directory}/data", f"--user={getpass.getuser()}"]

    def create(self):
        subprocess.run([*self._installer()], check=True, capture_output=True)
        # Only the administrator may write to a read-only server.
        (self.directory / "init.sql").write_text(
            "".join(
                f"CREATE USER IF NOT EXISTS {user}@'127.0.0.1' IDENTIFIED BY '{self.password}';\n"
                f"GRANT ALL ON {databases}.* TO {user}@'127.0.0.1';\n"
                for user, databases in (("admin", "*"), ("shop", "`test%`"))
            )
        )

    def _installer(self):
        return self._program, *self._common(), "--initialize-insecure"

    def arguments(self, port):
        place = "--bind-address=127.0.0.1", f"--port={port}", "--socket=socket"
        first = "--skip-name-resolve", "--skip-log-bin", f"--init-file={self.directory}/init.sql"
        return *self._common(), *place, *first, *self._own

    def query(self, statement):
        login = {"user": "admin", "password": self.password, "autocommit": True}
        with pymysql.connect(host="127.0.0.1", port=self.port, **login) as connection:
            (cursor := connection.cursor()).execute(statement)
            return cursor.fetchall()

    def ping(self):
        return self.query("SELECT 1")

    def new_database(self):
        """Its character set is latin1, so that a table which relies on that shows."""
        name = f"test_{next(self._numbers)}"
        self.query(f"CREATE DATABASE {name} CHARACTER SET latin1")
        return f"mysql://shop:{self.password}@127.0.0.1:{self.port}/{name}"

    def drop_database(self, url):
        self.query(f"DROP DATABASE {url.rpartition('/')[2]}")

    def set_read_only(self, is_on):
        self.query(f"SET GLOBAL read_only = {int(is_on)}")

    @staticmethod
    def empty(store):
        store.query("DELETE FROM duebell_rows")


class MariaDB(MySQL):
    program, package = "mariadbd", "mariadb-server"
    _own = ("--feedback=OFF",)

    def _installer(self):
        return find("mariadb-install-db", self.package), *self._common(), "--skip-test-db"


class Redis(_Server):
    program, package, error = "redis-server", "redis-server", redis.RedisError

    def arguments(self, port):
        place = "--bind", "127.0.0.1", "--port", str(port), "--requirepass", self.password
        durable = "--save", "", "--appendonly", "yes", "--appendfsync", "always"
        return *place, *durable, "--databases", "999"

    def command(self, *words, db=0):
        login = {"password": self.password, "db": db, "retry": None}
        with closing(redis.Redis("127.0.0.1", self.port, **login)) as client:
            return client.execute_command(*words)

    def ping(self):
        return self.command("PING")

    def new_database(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/{next(self._numbers)}"

    def drop_database(self, url):
        self.command("FLUSHDB", db=int(url.rpartition("/")[2]))

    def set_read_only(self, is_on):
        # As a replica of itself, it never syncs and so keeps its data.
        self.command("REPLICAOF", *(("127.0.0.1", self.port) if is_on else ("NO", "ONE")))

    @staticmethod
    def empty(store):
        store.client.flushdb()


class Valkey(Redis):
    program = package = "valkey-server"


class MongoDB(_Server):
    program, package, error = "mongod", "mongodb", pymongo.errors.PyMongoError

    def __init__(self, *options, members=1, **settings):
        """With no `members` it is no replica set."""
        super().__init__(*options, **settings)
        self._ports = [self.port, *(free_port() for _ in range(members - 1))]
        self._set = ("--replSet", "test") if members else ()

    def arguments(self, port):
        (self.directory / str(port)).mkdir(exist_ok=True)
        place = "--dbpath", str(port), "--bind_ip", "127.0.0.1", "--port", str(port)
        quiet = "--setParameter", "diagnosticDataCollectionEnabled=false", "--quiet"
        return *place, "--nounixsocket", "--wiredTigerCacheSizeGB", "0.5", *quiet, *self._set

    def command(self, *words, port=None, **options):
        direct = {"directConnection": True, "serverSelectionTimeoutMS": 500}
        with pymongo.MongoClient("127.0.0.1", port or self.port, **direct) as client:
            return client.admin.command(*words, **options)

    def start(self):
        for port in set(self._ports) - self._processes.keys():
            self._run(port)
        self._await(lambda: all(self.command("hello", port=port) for port in self._ports))
        if self._set and "setName" not in self.command("hello"):
            members = [{"_id": n, "host": f"127.0.0.1:{p}"} for n, p in enumerate(self._ports)]
            with suppress(pymongo.errors.OperationFailure):
                self.command("replSetInitiate", {"_id": "test", "members": members})
        if self._set:
            self._await(self._primary)

    def _primary(self):
        hellos = ((port, self.command("hello", port=port)) for port in self._processes)
        return next((port for port, hello in hellos if hello["isWritablePrimary"]), None)

    def elect(self):
        """Kills the primary, and brings it back once another has taken its place."""
        self._kill(self._primary())
        self._await(self._primary)
        self.start()

    def new_database(self):
        hosts = ",".join(f"127.0.0.1:{port}" for port in self._ports)
        # Or else the driver would go around a proxy.
        query = "replicaSet=test" if len(self._ports) > 1 else "directConnection=true"
        return f"mongodb://{hosts}/test_{next(self._numbers)}?{query}"

    def drop_database(self, url):
        with pymongo.MongoClient(url) as client:
            client.drop_database(client.get_default_database())

    def set_read_only(self, is_on):
        if is_on:
            self.command("replSetStepDown", 600, force=True)
        else:
            self.command("replSetFreeze", 0)

    @staticmethod
    def empty(store):
        store.rows.delete_many({})


SERVERS = {kind.__name__.lower(): kind for kind in (MySQL, MariaDB, Redis, Valkey, MongoDB)}


def params(*names):
    """For a fixture or a test. Each store's tests share a process, and so a server."""
    long, group = pytest.mark.long, pytest.mark.xdist_group
    return [pytest.param(name, marks=[long, group(name)]) for name in names or SERVERS]
