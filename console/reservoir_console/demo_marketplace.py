"""The demo's marketplace: it indexes the departments' documents, and asks one question."""

from rich.progress import Progress

from reservoir.access.principal import OWNER
from reservoir.project import Project
from reservoir_console.demo_documents import write_documents
from reservoir_console.output import print_grid
from reservoir_imp.folders import remember
from reservoir_imp.search.searching import search
from reservoir_imp.stages.indexing import index_all

QUESTION = "does poor visibility delay departures"


def index_documents(project: Project, bars: Progress) -> None:
    bar = bars.add_task("marketplace: documents and tables -> index", total=None)
    for folder in write_documents(project.root).values():
        remember(project, folder)
    count = index_all(project).documents
    bars.update(bar, total=count, completed=count)


def show_search(project: Project) -> None:
    print(f'\nFrom the marketplace: imp search "{QUESTION}"\n')
    hits = search(project, OWNER, QUESTION, limit=5).hits
    rows = [(hit.kind, hit.title, hit.department, ", ".join(hit.sources[:2])) for hit in hits]
    print_grid(["kind", "title", "department", "about"], rows)
