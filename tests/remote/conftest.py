import os

import pytest

from remote_lakes import RemoteLake


@pytest.fixture(autouse=True)
def no_outside_account(monkeypatch):
    """A developer's own AWS settings must not reach these tests."""
    for name in list(os.environ):
        if name.upper().startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)


@pytest.fixture(params=["hdfs", "s3"])
def lake(request):
    """An empty lake on each kind of store."""
    return RemoteLake.on(request.getfixturevalue(request.param))


@pytest.fixture
def sales(tmp_path):
    """A file of 12 rows in 3 months, whose amounts add up to 66."""
    file = tmp_path / "sales.csv"
    file.write_text("amount,day\n" + "".join(f"{number},2024-0{1 + number % 3}-15\n" for number in range(12)))
    return file
