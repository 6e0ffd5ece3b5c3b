"""What a purge asks of flows."""

from contextlib import suppress

from reservoir.errors import ReservoirError
from reservoir.naming import CURRENT, plain_name
from reservoir.project import Project
from reservoir_datavault.flows.overview import flow_files


class Flows:
    def renames(self, project: Project, table: str) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for file in flow_files(project).values():
            with suppress(ReservoirError):  # running it again reports the mistake
                extracts = file.read().extracts.values()
                for source in (source for each in extracts for source in (each.source, *each.joined)):
                    if source.table.lower() in (table, table + CURRENT):
                        for field, path in (*source.columns.items(), *source.on.items()):
                            found.setdefault(path.rpartition(".")[2].lower(), set()).add(field.lower())
        return found

    def run_again(self, project: Project, job: str) -> bool:
        for name, file in flow_files(project).items():
            if job == f"flow_{plain_name(name)}":
                if file.has_changed():
                    raise ReservoirError(
                        f"Flow {name} has changed since its last run. Run it, and purge again."
                    )
                file.run()
                return True
        return False


FLOWS = Flows()
