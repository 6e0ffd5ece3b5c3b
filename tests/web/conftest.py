"""One browser and one running project for all of these tests. Give what you add to it a `unique` name."""

import json
import subprocess
import sys

import pytest

from browsing import Tab, chromium
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running
from support import unique

_SETTINGS = """
[stack]
kafka_port = 0
registry_port = 0
connect_port = 0
console_port = 0
sql_port = 0
[persist]
commit_interval = "1s"
"""
_LIST = """
import json, sys
import reservoir_console.app
assert "nicegui" not in sys.modules, "the API waits for NiceGUI"
import reservoir_console.web.site
from reservoir_console.web.frame import PAGES
print(json.dumps({page.path: page.for_admins for page in PAGES.values()}))
"""


def new_project(root):
    (root / "reservoir.toml").write_text(f'[project]\nname = "{unique("web")}"{_SETTINGS}')
    return init_project(root)


@pytest.fixture(scope="package")
def browser():
    # Playwright keeps an event loop running in this thread, so it must end before other folders' tests begin.
    with chromium() as started:
        yield started


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A project with all its roles up."""
    project = new_project(tmp_path_factory.mktemp("site"))
    with running(project):
        yield project


@pytest.fixture(scope="package")
def bare_site(tmp_path_factory):
    """A project with only its console up, which stays empty: for empty states."""
    project = new_project(tmp_path_factory.mktemp("bare"))
    with running(project, only=["console"]):
        yield project


@pytest.fixture(scope="package")
def pages():
    """By path, whether each is for administrators."""
    listed = subprocess.run([sys.executable, "-c", _LIST], capture_output=True, text=True, check=False)
    assert (listed.returncode, listed.stderr) == (0, "")
    return json.loads(listed.stdout)


@pytest.fixture
def browse(browser):
    """`browse(project)` gives the owner's `Tab`, and `browse(project, token)` a user's."""
    tabs = []

    def open_tab(project, token=None, **options):
        tabs.append(
            Tab(browser, project, project.state.secrets().token if token is None else token, **options)
        )
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def owner(browse, site):
    return browse(site)


@pytest.fixture
def user(browse, site):
    """The `Tab` of a new user with no grants, whose name is `.name`."""
    name = unique("user")
    tab = browse(site, add_user(site, OWNER, name))
    tab.name = name
    return tab
