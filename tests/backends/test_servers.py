"""What is particular to MySQL, MariaDB, Redis, Valkey and MongoDB."""

import datetime
import ipaddress
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pymongo.database import Database
from pymongo.errors import OperationFailure

from duebell.backends.location import locate
from duebell.backends.mongodb import writes
from duebell.backends.shared import Access
from duebell.backends.store import Index, Put, Range, Result, Row
from duebell.base.errors import Invalid, NewerFormat, Unavailable
from duebell.model.record import Lane, Places
from tests.backends.messages import NOW, TERMS, columns, message, receiver_of, save, take
from tests.backends.rows import insert, row
from tests.compat.sample import Sample
from tests.support import stores
from tests.support.postgres import free_port
from tests.support.server import DUEBELL, wait_for

on_each = pytest.mark.parametrize("name", stores.params())


def opened(url, access=Access.CREATE):
    with locate(url).open(access) as store:
        return store.outlook()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (
            "mysql+pymysql://me:p@ss%2F@db:3307/shop?charset=utf8mb4",
            "mysql+pymysql://me@db:3307/shop",
        ),
        (
            " MariaDB://me@[::1]/shop?sslMode=REQUIRED&schema=b\n",
            "mariadb://me@[::1]/shop?schema=b",
        ),
        ("rediss://:p@ss%2F@cache:6380/2?ssl_cert_reqs=CERT_NONE", "rediss://cache:6380/2"),
        ("valkey://cache?password=p%40ss/", "valkey://cache/"),
        ("mongodb://me:p@ss%2F@a:1,b:2/shop?replicaSet=rs", "mongodb://me@a:1,b:2/shop"),
        ("mongodb+srv://me:p@ss%2F@db.example/?w=1", "mongodb+srv://me@db.example/"),
    ],
)
def test_a_url_is_read_as_people_write_it(url, shown):
    location = locate(url)
    assert (str(location), location.url.password) == (shown, "" if "Maria" in url else "p@ss/")
    assert "p@ss" not in repr(location)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://me:hun/ter@db/shop", "write / as %2F"),
        ("redis://:hun#ter@db", "write / as %2F"),
        ("redis://db?password=a&hunter", "unknown parameter"),
        ("mysql://me:hunter@db", "must name a database"),
        ("mysql://me:hunter@a,b/shop", "give one host"),
        ("mysql://me:hunter@db/shop?ssl-mode=maybe", "ssl_mode: must be one of"),
        ("mysql://me:hunter@db/shop?ssl-ca=absent.pem", "cannot be read"),
        ("mysql://me:hunter@db/shop?schema=a;b", "schema: "),
        ("redis://:hunter@db/shop", "is a number"),
        ("redis://:hunter@db?ssl_ca_certs=a", "rediss://"),
        ("mongodb://me:hunter@127.0.0.1:1/?tsl=true", "Unknown option"),
        ("mssql://me:hunter@db/shop", "a URL that starts with"),
    ],
)
def test_a_bad_url_is_an_error_with_no_password(url, cause):
    with pytest.raises(Invalid, match=f"^--db: .*{cause}") as raised:
        opened(url)
    assert "hun" not in raised.value.detail


@pytest.mark.parametrize("scheme", ["mysql", "redis", *stores.params("mongodb")])
def test_a_server_that_is_down_is_named_without_its_password(scheme):
    with pytest.raises(Unavailable, match=f"^cannot open {scheme}://me@127") as raised:
        opened(f"{scheme}://me:hunter@127.0.0.1:{free_port()}/0")
    assert "hunter" not in raised.value.detail


@on_each
def test_nodes_may_make_the_schema_at_once_and_each_schema_is_a_scheduler(request, name):
    url = request.getfixturevalue(f"{name}_url")
    with pytest.raises(Invalid, match="holds no scheduler"):
        opened(url, Access.EDIT)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(opened, [url] * 4))
    other = locate(f"{url}{'&' if '?' in url else '?'}schema=other")
    with locate(url).open(Access.EDIT) as store, other.open(Access.CREATE) as apart:
        insert(store, row("a"))
        assert apart.scan(None, 9) == []
        with patch.object(store, "_migrations", list), pytest.raises(NewerFormat):
            store.prepare(Access.CREATE)


@on_each
def test_a_copy_there_and_back_keeps_every_row(request, name, tmp_path):
    url, files = request.getfixturevalue(f"{name}_url"), [tmp_path / x for x in "abc"]
    Sample("format-1").write_file(files[0])
    for source, target in (files[0], url), (url, files[1]), (files[0], files[2]):
        subprocess.run([*DUEBELL, "copy", source, target], check=True, capture_output=True)
    back, direct = (locate(str(file)).open(Access.READ) for file in files[1:])
    with back as one, direct as other:
        assert len(rows := one.scan(None, 10_000)) > 30
        assert rows == other.scan(None, 10_000)


@on_each
def test_a_write_larger_than_a_packet_is_whole(request, name):
    store = request.getfixturevalue(f"{name}_store")
    rows = {f"k{n}": Row(f"k{n}", 1, 1, "🔔" * 65_536) for n in range(80)}
    assert store.write([[Put(each, None) for each in rows.values()]]) == [Result.WRITTEN]
    assert store.get_many(rows) == rows


@on_each
@pytest.mark.parametrize("descending", [False, True])
def test_a_filter_goes_through_a_long_lane_in_short_calls(request, name, descending):
    store, keys = request.getfixturevalue(f"{name}_store"), [f"k{n:02}" for n in range(23)]
    rare = [keys[n] for n in (0, 4, 5, 6, 10, 17, 22)]
    puts = [
        Put(row(key, lane=("x", n // 3)), None, None, columns("rare" if key in rare else "plain"))
        for n, key in enumerate(keys)
    ]
    assert store.write([puts]) == [Result.WRITTEN]
    page = partial(store.page, Index.LANE, [Range("x")], descending=descending)
    with (
        patch("duebell.backends.server._FILTERED_AT_ONCE", 5),
        patch.object(store, "_entries", wraps=store._entries) as entries,
    ):
        for limit in 1, 4, 99:
            found = page(limit=limit, where={"task": "rare"})
            assert [each.key for each in found] == sorted(rare, reverse=descending)[:limit]
    filtered = [call.args[0] for call in entries.call_args_list if call.args[3]]
    assert max(len(store._entries(span, 99, False, {})) for span in filtered) <= 6


@on_each
def test_a_purge_takes_what_has_expired_or_is_past_the_retention(request, name):
    store, ended = request.getfixturevalue(f"{name}_store"), Places(lane=(Lane.SUCCEEDED, 10))
    kept = {"expired": (Places(), 99), "later": (Places(), 101), "old": (ended, 999)}
    insert(store, *(Row(key, 1, 1, "{}", *rest) for key, rest in kept.items()))
    insert(store, Row("owed", 1, 1, "{}", ended))
    assert [store.purge(100, 9, retention) for retention in (None, 95, 50)] == [1, 0, 1]
    assert [each.key for each in store.scan(None, 9)] == ["later", "owed"]


@pytest.mark.parametrize("name", stores.params("mysql", "mariadb", "mongodb"))
def test_a_node_that_freezes_in_a_write_does_not_keep_its_rows(request, name):
    location = locate(request.getfixturevalue(f"{name}_url"))
    with location.open(Access.CREATE) as frozen, location.open(Access.EDIT) as other:
        insert(frozen, row("a"), row("b"))
        owner, step = (writes, "send") if name == "mongodb" else (frozen, "_statements")
        send = getattr(owner, step)

        def send_and_freeze(*arguments):
            result = send(*arguments)
            setattr(owner, step, send)
            # In another thread, as the driver's deadline for this one would apply to it.
            with ThreadPoolExecutor() as pool:
                pool.submit(wait_for, other_writes, "a is still locked").result()
            return result

        def other_writes():
            return other.write([[Put(row("a", 3), 1)]]) != [Result.UNAVAILABLE]

        with patch.object(owner, step, send_and_freeze):
            assert frozen.write([[Put(row(key, 2), 1) for key in "ab"]]) != [Result.WRITTEN]
        assert {key: x.version for key, x in other.get_many(["a", "b"]).items()} == {"a": 3, "b": 1}


@pytest.mark.parametrize("name", stores.params("mysql", "mariadb", "mongodb"))
def test_a_claim_leases_no_row_that_changed_after_it_was_read(request, name):
    store = request.getfixturevalue(f"{name}_store")
    save(store, *map(message, ["edited", "hidden", "same"]), task="plain")
    lease = store._lease

    def change_first(leasing):
        store.write([[Put(row("job#edited", 2), 1, message("edited"))]])
        store.hide([message("hidden")], NOW + 1)
        return lease(leasing)

    with patch.object(store, "_lease", change_first):
        claimed = take(receiver_of(store), terms=TERMS)
    stored = store.get_many(["job#edited", "job#hidden", "job#same"]).values()
    assert [x.key for x in claimed.leased] == [x.key for x in stored if x.claim] == ["job#same"]
    assert claimed.next_due == {"a": NOW}


@pytest.mark.parametrize("name", stores.params("mongodb"))
def test_a_node_that_dies_in_a_large_claim_does_not_keep_its_queue(request, name):
    location, lease, taken = locate(request.getfixturevalue(f"{name}_url")), writes.lease, []
    with location.open(Access.CREATE) as dead, location.open(Access.EDIT) as other:
        save(dead, *map(message, range(20)), task="plain")
        wait_for(lambda: dead.outlook() and dead._transactions._can_watch, "its first watch")

        def lease_and_die(*arguments):
            count = lease(*arguments)
            with patch.object(writes, "lease", lease), ThreadPoolExecutor() as pool:
                if not taken:
                    claim = pool.submit(take, receiver_of(other), terms=TERMS)
                    pool.submit(wait_for, lambda: other.outlook() and claim.done(), "it").result()
                    taken.append(claim.result())
            return count

        with patch.object(writes, "lease", lease_and_die):
            assert take(receiver_of(dead), terms=TERMS).leased == []
        assert len(taken[0].leased) == 20


@pytest.mark.parametrize("name", stores.params("mongodb"))
def test_where_no_node_could_end_a_transaction_a_large_claim_takes_none(request, name):
    with locate(request.getfixturevalue(f"{name}_url")).open(Access.CREATE) as store:
        save(store, *map(message, range(20)), task="plain")
        with patch.object(Database, "aggregate", side_effect=OperationFailure("not allowed")):
            store.outlook()
        with patch.object(writes, "lease", wraps=writes.lease) as lease:
            assert len(take(receiver_of(store), terms=TERMS).leased) == 20
    assert lease.call_args.args[-1] is None


@pytest.mark.parametrize("name", stores.params("mysql", "mariadb"))
def test_mysql_must_flush_each_commit(request, name):
    server, url = request.getfixturevalue(name), request.getfixturevalue(f"{name}_url")
    server.query("SET GLOBAL innodb_flush_log_at_trx_commit = 2")
    request.addfinalizer(lambda: server.query("SET GLOBAL innodb_flush_log_at_trx_commit = 1"))
    with pytest.raises(Invalid, match="set innodb_flush_log_at_trx_commit to 1"):
        opened(url)


@pytest.mark.parametrize("name", stores.params("mysql", "mariadb"))
def test_mysql_uses_tls_where_it_is_offered_and_reads_no_ca_bundle_to_connect(request, name):
    # Only MySQL makes a certificate for itself.
    has_tls = name == "mysql"
    url = request.getfixturevalue(f"{name}_url")
    with locate(url).open(Access.CREATE) as store, patch("ssl.create_default_context", None):
        for _ in range(2):
            store.close()
            [(_, cipher)] = store.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
            assert bool(cipher) == has_tls
    with nullcontext() if has_tls else pytest.raises(Unavailable, match="SSL is required"):
        opened(f"{url}?ssl-mode=required")


@pytest.mark.parametrize("name", stores.params("redis", "valkey"))
def test_redis_must_keep_its_keys_and_its_log(server_kind, name):
    with server_kind(name)("--maxmemory-policy", "allkeys-lru", "--appendonly", "no") as server:
        url, stated = server.new_database(), "?appendonly=yes&maxmemory-policy=noeviction"
        for setting, value in ("maxmemory-policy", "noeviction"), ("appendonly", "yes"):
            with pytest.raises(Invalid, match=f"set {setting} to {value}"):
                opened(url + stated)
            server.command("CONFIG", "SET", setting, value)
        server.command("ACL", "SETUSER", "default", "-info")
        with pytest.raises(Invalid, match="hides its settings"):
            opened(url)
        assert opened(url + stated).due == {}


@pytest.mark.parametrize("name", stores.params("redis", "valkey"))
def test_redis_must_flush_each_write_unless_the_url_accepts_less(server_kind, name):
    with server_kind(name)("--appendfsync", "everysec") as server:
        url = server.new_database()
        for stated in "", "?appendfsync=always":
            with pytest.raises(Invalid, match="set appendfsync to always, not everysec"):
                opened(url + stated)
        assert opened(url + "?appendfsync=everysec").due == {}
        server.command("ACL", "SETUSER", "default", "-config")
        with pytest.raises(Invalid, match="hides its settings"):
            opened(url)


@pytest.mark.parametrize("name", stores.params("redis", "valkey"))
def test_a_full_redis_refuses_a_write_whole(server_kind, name):
    with server_kind(name)() as server, locate(server.new_database()).open(Access.CREATE) as store:
        server.command("CONFIG", "SET", "maxmemory", "1")
        assert store.write([[Put(row(key, lane=("x", 1)), None) for key in "ab"]]) == [
            Result.UNAVAILABLE
        ]
        assert store.client.keys() == ["duebell:version"]


@pytest.mark.parametrize("name", stores.params("mongodb"))
def test_mongodb_must_be_a_replica_set(server_kind, name):
    with server_kind(name)(members=0) as server, pytest.raises(Invalid, match="--replSet"):
        opened(server.new_database())


@pytest.mark.parametrize("name", stores.params("mongodb"))
@pytest.mark.parametrize("query", ["", "?replicaSet=new", "?directConnection=true"])
def test_a_replica_set_that_was_never_initiated_says_how(server_kind, name, query):
    with (
        server_kind(name)("--replSet", "new", members=0) as server,
        pytest.raises((Invalid, Unavailable), match=r"run rs\.initiate\(\)"),
    ):
        opened(f"mongodb://127.0.0.1:{server.port}/shop{query}")


def write_certificate(path):
    """Self-signed, for 127.0.0.1, with its key."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={path.stem}"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@pytest.mark.parametrize("name", stores.params("mariadb", "redis", "mongodb"))
def test_tls_checks_the_servers_certificate(server_kind, name, tmp_path):
    own, other = (write_certificate(tmp_path / f"{each}.pem") for each in ("own", "other"))
    port = free_port()
    options, query = {
        "mariadb": (f"--ssl-cert={own} --ssl-key={own}", "?ssl-ca="),
        "redis": (
            f"--tls-port {port} --tls-cert-file {own} --tls-key-file {own} --tls-auth-clients no",
            "?ssl_ca_certs=",
        ),
        "mongodb": (
            f"--tlsMode allowTLS --tlsCertificateKeyFile {own} --tlsCAFile {own} "
            "--tlsAllowConnectionsWithoutCertificates",
            "&tls=true&tlsCAFile=",
        ),
    }[name]
    with server_kind(name)(*options.split()) as server:
        url = server.new_database() + query
        if name == "redis":
            url = url.replace("redis:", "rediss:").replace(f":{server.port}/", f":{port}/")
        assert opened(f"{url}{own}").due == {}
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            opened(f"{url}{other}")
