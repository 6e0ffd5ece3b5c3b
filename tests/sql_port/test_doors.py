import socket
import struct
from contextlib import ExitStack

import psycopg
import pytest

from certificates import write_certificate
from reservoir import ReservoirError
from reservoir.access.principal import OWNER
from reservoir.access.tokens import list_tokens, revoke_token
from reservoir.access.users import remove_user
from reservoir.project import open_project
from reservoir.sql_port.server import MOST_OF_ONE_USER, MOST_STRANGERS
from reservoir_deploy.environment import environment
from sql_clients import connect, port_project, serving


def test_only_a_users_own_token_signs_them_in(port, alice):
    other = port.new_user()
    pairs = [
        (user, password)
        for user in ("nobody", "owner", "", other.name)
        for password in ("", "x", alice.token)
    ]
    for user, password in pairs:
        answer = port.sign_in(user, password)
        assert answer.startswith(b"E") and b"C28P01\0" in answer, (user, password)


@pytest.mark.parametrize("ended", ["user", "token"])
def test_an_open_connection_ends_with_its_user_or_token(port, ended):
    user = port.new_user(staff={})
    with connect(user.url) as asking, connect(user.url) as fetching:
        fetching.execute("declare c cursor with hold for select id from staff; fetch 1 from c")
        if ended == "user":
            remove_user(port.project, OWNER, user.name)
        else:
            revoke_token(port.project, OWNER, list_tokens(port.project, OWNER, user.name)[0].id)

        for link, sql in [(asking, "select id from staff"), (fetching, "fetch 1 from c")]:
            with pytest.raises(psycopg.Error, match="has ended"):
                link.execute(sql)


def test_connections_that_never_sign_in_keep_nobody_out(port, alice):
    with ExitStack() as held:
        silent = [held.enter_context(port.socket()) for _ in range(2 * MOST_STRANGERS)]
        with connect(alice.url) as link:
            assert link.execute("show timezone").fetchone() == ("UTC",)
        assert silent[0].recv(1) == b""


def test_a_huge_first_message_is_refused_unread(port):
    with port.socket() as link:
        link.sendall(struct.pack("!i", 2**30))
        assert b"C08P01\0" in link.makefile("rb").read()


def test_one_user_cannot_take_every_connection(port, alice):
    user = port.new_user()
    with ExitStack() as held:
        for _ in range(MOST_OF_ONE_USER):
            held.enter_context(connect(user.url))
        with pytest.raises(psycopg.OperationalError, match="of one user"):
            connect(user.url)
        connect(alice.url).close()


def test_a_busy_port_is_no_failure_and_limits_hold_for_the_catalogue_too(tmp_path, monkeypatch):
    project = port_project(tmp_path, '[access]\nquery_time = "1s"\nresult_size = "1MB"\n')
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setenv("RESERVOIR_STACK_SQL_PORT", str(busy.getsockname()[1]))
        with serving(open_project(project.root)) as port:
            assert (port.host, port.port == busy.getsockname()[1]) == ("127.0.0.1", False)
            with (
                connect(port.new_user().url) as link,
                pytest.raises(psycopg.errors.QueryCanceled, match="1 s"),
            ):
                link.execute("select sum(hash(range, oid)) from pg_type, range(100000000000000)")
            with connect(port.owner) as link, pytest.raises(psycopg.errors.ProgramLimitExceeded):
                link.execute("select * from range(1000000)")


def test_it_does_not_start_beyond_loopback_without_a_certificate(tmp_path):
    project = port_project(tmp_path, 'sql_host = "0.0.0.0"\n')
    with pytest.raises(ReservoirError, match="needs TLS"), serving(project):
        pass


def test_beyond_loopback_it_takes_only_tls(tmp_path):
    project = port_project(tmp_path, 'sql_host = "0.0.0.0"\nsql_certificate = "c.pem"\nsql_key = "k.pem"\n')
    write_certificate(tmp_path / "c.pem", tmp_path / "k.pem")
    with serving(project) as port:
        url = environment(project)[0]["RESERVOIR_SQL_URL"]
        with connect(url, sslmode="verify-ca", sslrootcert=tmp_path / "c.pem") as link:
            assert len(link.execute("select * from range(100000)").fetchall()) == 100_000
        with pytest.raises(psycopg.OperationalError, match="only TLS"):
            connect(port.owner, sslmode="disable")
