import subprocess
import sys

SERVICE = """
import reservoir
from concurrent.futures import ThreadPoolExecutor
from reservoir.access.principal import OWNER, TOKEN_HOLDER
from reservoir.query.connecting import connect, open_ahead

project = reservoir.open(".")
open_ahead()

def visit(number):
    with connect(project, TOKEN_HOLDER if number % 2 else OWNER) as database:
        database.execute("CREATE TABLE mine AS SELECT 1")  # which fails in a database that another had
        settings = "current_setting('enable_external_access'), current_setting('temp_directory')"
        return database.execute(f"SELECT {settings}").fetchone()

reach, folders = zip(*ThreadPoolExecutor(4).map(visit, range(12)))
assert reach == (True, False) * 6, reach
assert len(set(folders)) == 12 and all("spill" in folder for folder in folders), folders
"""


def test_each_caller_of_a_service_gets_an_unused_database_with_its_own_limits(offline_project):
    done = subprocess.run(
        [sys.executable, "-c", SERVICE], cwd=offline_project.root, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
