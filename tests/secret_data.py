"""A project in which all that needs a grant holds one word, so that a test can see where it shows."""

from jobs_support import fill
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.jobs.launch import launch
from reservoir.jobs.loader import read_job
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.requests import request_sandbox
from reservoir_imp.comments import add_comment
from reservoir_imp.search.searching import search
from reservoir_imp.stages.indexing import index_all, index_folder

SECRET = "quetzal"
_FILES = {
    "views/named.sql": "select surname from people",
    "vault/people.yml": """
hubs: {person: {key: id, from: [people]}, team: {key: team, from: [people]}}
links: {works: {from: people, hubs: {person: id, team: team}}}
satellites: {person_details: {of: person, from: people, columns: [surname]}}
""",
    "jobs/copy.yml": "steps: {all: {sql: 'select id, surname from people', into: copied}}",
    "jobs/fails.yml": "steps: {all: {sql: 'select surname::int as n from people', into: numbers}}",
    "hr/pay.md": f"---\nauthor: {SECRET} team\n---\n# Pay of {SECRET}\n\nThe people table has the surname {SECRET}.",
    "hr/leave.md": f"# Leave of {SECRET}\n\nThe people table has the team and name of {SECRET}.",
}


def fill_with_secrets(project):
    """Makes table `people`, hub `person`, job `fails` and sandbox `study`. Returns a document's id."""
    fill(project, "people", id=[1, 2], surname=[SECRET, f"{SECRET} two"], team=[SECRET, SECRET])
    for path, text in _FILES.items():
        (project.root / path).parent.mkdir(exist_ok=True)
        (project.root / path).write_text(text)
    for job in ("copy", "fails"):
        launch(project, read_job(project.root / "jobs" / f"{job}.yml"), progress=False)
    add_user(project, OWNER, "insider", email=f"{SECRET}@example.org")
    grant(project, OWNER, "insider", "people", Terms(where=f"surname = '{SECRET}'"))
    request_sandbox(
        project, OWNER, Description(name="study", user="insider", tables=("people",), purpose=SECRET)
    )
    index_folder(project, project.root / "hr")
    index_all(project)
    document = search(project, OWNER, "pay", filters={"kind": ["document"]}).hits[0].id
    add_comment(project, OWNER, document, SECRET)
    return document
