import os
import signal
import socket
import traceback

import pytest

from remote_lakes import RemoteLake, proxy, refusal
from reservoir import ReservoirError
from reservoir.errors import Unavailable
from reservoir.lake.lake import Lake
from reservoir.lake.storage import Folder, check_lake
from reservoir.loading import find_inputs, load
from reservoir_deploy.ports import LOOPBACK, port_of

USES = (lambda folder: Lake(folder).existing("t"), lambda folder: Lake(folder).names(), check_lake)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield port_of(held)


def failures(folder):
    for use in USES:
        with pytest.raises(ReservoirError) as caught:
            use(folder)
        yield caught.value


def test_a_wrong_port_of_hdfs_is_one_line(closed_port, tmp_path):
    lake = RemoteLake(f"hdfs://{LOOPBACK}:{closed_port}/lake")

    assert "Connection refused" in refusal(lake.project(tmp_path), "query", "from t")
    assert all(isinstance(error, Unavailable) and "RPC port" in str(error) for error in failures(lake.folder))


def test_a_wrong_port_of_s3_is_no_missing_table(s3, closed_port):
    lake = RemoteLake.on(s3, aws_endpoint_url=f"http://{LOOPBACK}:{closed_port}", max_retries=0)

    assert all(isinstance(error, Unavailable) and "refused" in str(error) for error in failures(lake.folder))


def test_a_missing_bucket_is_no_empty_lake(s3):
    for error in failures(Folder("s3://absent/lake", s3.options)):
        assert "no such bucket" in str(error) and not isinstance(error, Unavailable)


@pytest.mark.parametrize("key", ["aws_access_key_id", "aws_secret_access_key"])
def test_a_wrong_key_is_neither_shown_nor_retried(s3, key):
    for error in failures(RemoteLake.on(s3, **{key: "mistyped"}).folder):
        assert "Check the keys" in str(error) and not isinstance(error, Unavailable)
        assert "mistyped" not in str(error)


def test_secrets_that_a_server_repeats_are_hidden(s3):
    def echo(request):
        return (
            400,
            f"Unwanted {request.headers['Authorization']} {request.headers['X-Amz-Security-Token']}".encode(),
        )

    with proxy(s3, echo) as endpoint:
        signed_in = endpoint.replace("://", "://me:sesame@")
        lake = RemoteLake.on(s3, aws_endpoint_url=signed_in, aws_session_token="sesame-token")
        for error in failures(lake.folder):
            logged = "".join(traceback.format_exception(error))
            assert "Unwanted " in logged
            assert "sesame" not in logged and s3.options["aws_access_key_id"] not in logged


@pytest.mark.parametrize(
    "uri",
    [
        "s3://id:sesame@lake/x",
        "s3://id:a/sesame@lake",
        "s3://lake/x?key=sesame",
        "hdfs://me:sesame@never.invalid:8020/x",
        "hdfs://never.invalid:sesame/x",
        "webhdfs://me:sesame@never.invalid/x",
    ],
)
def test_a_secret_in_the_uri_is_refused_unshown(uri):
    with pytest.raises(ReservoirError, match=r"`lake\.uri`") as caught:
        Folder(uri, {})
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize("tail", [":8020/two words", ":8020/é", ":8020/a%41", ":8020/a//b", ":99999/a"])
def test_an_address_that_the_client_would_garble_is_refused(tail):
    with pytest.raises(ReservoirError, match="must have the form hdfs://HOST:PORT/FOLDER"):
        Folder(f"hdfs://never.invalid{tail}", {})


def test_credentials_come_from_the_environment_or_their_lack_is_named(s3, monkeypatch):
    uri = RemoteLake.on(s3).uri
    with pytest.raises(ReservoirError, match="There are no credentials"):
        Folder(uri, {"aws_endpoint_url": s3.options["aws_endpoint_url"]})

    for key, value in s3.options.items():
        monkeypatch.setenv(key.upper(), value)
    assert "writable" in check_lake(Folder(uri, {}))


def test_a_failure_in_a_query_larger_than_the_cache_is_one_line(s3, sales, tmp_path):
    reads = []

    def refuse_rows(request):
        if request.command == "GET" and request.path.endswith(".parquet"):
            reads.append(request.path)
            return 403, f"Denied to {request.headers['Authorization']}".encode()
        return None

    with proxy(s3, refuse_rows) as endpoint:
        project = RemoteLake.on(s3, aws_endpoint_url=endpoint).project(tmp_path, '[query]\ncache = "1KB"\n')
        load(project, find_inputs(str(sales), {}), "t")
        message = refusal(project, "query", "select sum(amount) from t")
    assert reads and "Check the keys" in message and s3.options["aws_access_key_id"] not in message


def test_a_frozen_or_dead_name_node_is_named_and_its_return_is_noticed(hdfs, sales, tmp_path):
    project = RemoteLake.on(hdfs, **{"ipc.client.rpc-timeout.ms": 2000}).project(tmp_path)
    load(project, find_inputs(str(sales), {}), "t")
    os.kill(hdfs.processes["namenode"].pid, signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="Timed out"):
            project.sql("from t")
        hdfs.kill_namenode()
        assert all(isinstance(error, Unavailable) for error in failures(project.lake.folder))
    finally:
        hdfs.restart_namenode()

    load(project, find_inputs(str(sales), {}), "u")
    assert len(project.sql("from t")) == len(project.sql("from u")) == 12
    assert project.lake.names() == ["t", "u"]
