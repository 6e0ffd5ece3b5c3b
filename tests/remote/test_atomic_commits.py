import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from remote_lakes import RemoteLake, proxy
from reservoir import ReservoirError
from reservoir.lake.facts import Facts
from reservoir.lake.lake import Lake
from reservoir.lake.storage import Folder, check_lake
from reservoir.lake.table import Commit, Superseded

KEYS = {"aws_endpoint_url": "http://never.invalid", "aws_access_key_id": "id", "aws_secret_access_key": "key"}


def create(folder, name="t"):
    return Lake(folder).table(name).amend(Facts("load"), lambda facts: facts)


def race(rivals, act):
    start = threading.Barrier(rivals)

    def run(rival):
        start.wait()
        return act(rival)

    with ThreadPoolExecutor(rivals) as threads:
        return list(threads.map(run, range(rivals)))


def winners(lake, head, rivals):
    def commit(rival):
        try:
            Lake(lake.folder).table("t").commit(
                Commit(head.table_id, {"turn": head.mark("turn")}, {"turn": rival})
            )
        except Superseded:
            return []
        return [rival]

    return [rival for won in race(rivals, commit) for rival in won]


def test_of_rival_creations_and_commits_exactly_one_wins(lake):
    assert len({head.table_id for head in race(2, lambda _: create(lake.folder))}) == 1
    table = Lake(lake.folder).table("t")
    before = table.open()

    [winner] = winners(lake, before, 2)

    after = table.open()
    assert (after.version, after.mark("turn")) == (before.version + 1, winner)


def test_of_two_puts_of_one_version_that_arrive_together_one_wins(s3):
    both_sent = threading.Barrier(2, timeout=30)

    def hold(request):
        if request.command == "PUT" and request.path.endswith("01.json"):
            both_sent.wait()

    with proxy(s3, hold) as endpoint:
        lake = RemoteLake.on(s3, aws_endpoint_url=endpoint)
        assert len(winners(lake, create(lake.folder), 2)) == 1
    assert not both_sent.broken


@pytest.mark.parametrize("fault", ["ignores", "rejects"])
def test_a_server_without_conditional_puts_is_refused_before_anything_is_stored(s3, fault):
    def old_server(request):
        if request.command != "PUT" or "If-None-Match" not in request.headers:
            return None
        if fault == "rejects":
            return 501, b"<Error><Code>NotImplemented</Code></Error>"
        # The header is signed, so the proxy cannot drop it. It answers as if it had overwritten.
        return 200, b""

    with proxy(s3, old_server) as endpoint:
        lake = RemoteLake.on(s3, aws_endpoint_url=endpoint)
        for attempt in (create, check_lake):
            with pytest.raises(ReservoirError, match="does not honour conditional puts"):
                attempt(lake.folder)
        assert lake.folder.list() == []


def test_a_server_is_probed_once_and_never_by_readers(s3):
    probes = []

    def count(request):
        if request.command == "PUT" and "_probe" in request.path:
            probes.append(request.path)

    with proxy(s3, count) as endpoint:
        folder = RemoteLake.on(s3, aws_endpoint_url=endpoint).folder
        assert Lake(folder).table("t").open() is None
        assert probes == []
        create(folder, "a")
        create(folder, "b")
    assert len(probes) == 2 and len(set(probes)) == 1


@pytest.mark.parametrize("scheme", ["webhdfs", "swebhdfs", "gs", "https"])
def test_other_kinds_of_store_are_refused(scheme):
    with pytest.raises(ReservoirError, match=f"{scheme}:// cannot be a lake"):
        Folder(f"{scheme}://never.invalid/lake", {})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("AWS_S3_ALLOW_UNSAFE_RENAME", True),
        ("aws_s3_allow_unsafe_rename", "yes"),
        ("allow_unsafe_rename", 1),
        ("conditional_put", "disabled"),
        ("AWS_CONDITIONAL_PUT", "disabled"),
        ("AWS_S3_LOCKING_PROVIDER", "dynamodb"),
    ],
)
def test_an_option_that_turns_safety_off_is_refused(key, value, monkeypatch):
    with pytest.raises(ReservoirError, match=f"With {key} = "):
        Folder("s3://lake", {**KEYS, key: value})
    if key.startswith("AWS_"):
        monkeypatch.setenv(key, str(value))
        with pytest.raises(ReservoirError, match=f"With {key} = "):
            Folder("s3://lake", KEYS)


def test_the_same_options_may_be_set_to_safe_values():
    assert (
        Folder("s3://lake", {**KEYS, "AWS_S3_ALLOW_UNSAFE_RENAME": False, "conditional_put": "etag"}).scheme
        == "s3"
    )
