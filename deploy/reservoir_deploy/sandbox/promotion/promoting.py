"""`sandbox promote`, and the way back."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from reservoir.access import audit
from reservoir.access.claims import Claim, claim_on, set_claim
from reservoir.access.origins import claimed_work
from reservoir.access.principal import Principal, require_admin
from reservoir.access.resources import Resources
from reservoir.access.rights import rights_of
from reservoir.catalog import name_clash
from reservoir.durable import replace_file
from reservoir.errors import NotFound, ReservoirError
from reservoir.jobs.history.store import known_jobs
from reservoir.jobs.inspection import written_by
from reservoir.jobs.loader import job_files, parse_job, read_job
from reservoir.jobs.overview import job_file
from reservoir.project import Project
from reservoir_deploy.sandbox.model import Order, Promotion, Sandbox
from reservoir_deploy.sandbox.places import HOME
from reservoir_deploy.sandbox.promotion import orders
from reservoir_deploy.sandbox.promotion.calling import hosted
from reservoir_deploy.sandbox.promotion.exchange import Candidate, Say, TooLarge
from reservoir_deploy.sandbox.promotion.freezing import Frozen, discard, freeze
from reservoir_deploy.sandbox.promotion.isolate import asker, require_granted
from reservoir_deploy.sandbox.records import change_sandbox, get_sandbox


def promote(project: Project, by: Principal, name: str, order: Order) -> Promotion:
    """Freeze the sandbox's code and write its job. If that fails, an earlier promotion stays as it was."""
    require_admin(by, "promote code to a job")
    with _turn(project):
        sandbox = get_sandbox(project, name)
        order = orders.named(sandbox, replace(order, code=order.code and order.code.removeprefix(f"{HOME}/")))
        require_granted(project, sandbox, {*order.on_change, order.input or ""} - {""})
        _require_free(project, name, str(order.job), str(order.into))
        try:
            frozen = freeze(project, sandbox.description, order.leave_out)
            granted = list(filter(rights_of(project, asker(sandbox)).reads, sandbox.description.tables))
            order = orders.completed(order, _candidates(project, frozen, order), granted)
            return _install(
                project, by, sandbox, Promotion(str(order.job), str(order.into), order, frozen.name)
            )
        finally:
            _tidy(project, name)


def withdraw(project: Project, by: Principal, name: str, job: str | None = None) -> list[str]:
    """Remove one of the sandbox's jobs, or all, and give their names. Their tables and history stay."""
    require_admin(by, "withdraw a job")
    with _turn(project):
        live = [each.job for each in get_sandbox(project, name).promotions if each.frozen]
        if not (jobs := [each for each in live if job in (None, each)]):
            raise NotFound(
                f"Sandbox {name} has no job{f' {job}' * bool(job)}. See `reservoir sandbox show {name}`."
            )
        for each in jobs:
            audit.record(project, by, "withdraw job", name, each)
            if (path := job_file(project, each)) and _is_ours(project, name, each):
                path.unlink()
        change_sandbox(project, name, _retiring(jobs))
        _tidy(project, name)
    return jobs


def _turn(project: Project) -> FileLock:
    return FileLock(project.state.folder("promoted") / ".lock")


def _tidy(project: Project, name: str) -> None:
    discard(project, name, [each.frozen for each in get_sandbox(project, name).promotions])


def _retiring(jobs: list[str], *new: Promotion) -> Callable[[Sandbox], Sandbox]:
    def change(sandbox: Sandbox) -> Sandbox:
        old = [replace(each, frozen=None) if each.job in jobs else each for each in sandbox.promotions]
        kept = [each for each in old if all(each.table != other.table for other in new)]
        return replace(sandbox, promotions=(*kept, *new), stage=None if new else sandbox.stage)

    return change


def _is_ours(project: Project, sandbox: str, job: str) -> bool:
    if not (claim := claim_on(project, job)) or claim.sandbox != sandbox:
        return False
    try:
        return not (path := job_file(project, job)) or bool(claimed_work(project, read_job(path)))
    except ReservoirError:
        return False


def _require_free(project: Project, sandbox: str, job: str, table: str) -> None:
    """A job's name carries its history and the right to write its tables, so even a former job's is taken."""
    is_used = job_file(project, job) or claim_on(project, job) or job in known_jobs(project)
    if is_used and not _is_ours(project, sandbox, job):
        raise ReservoirError(
            f"Job {job} exists or has run, and is not sandbox {sandbox}'s. Give another --job."
        )
    resources, claim = Resources(project, committed=False), claim_on(project, job)
    clash = name_clash(project, table, None)
    if head := project.lake.table(table).snapshot():
        is_own = head.facts.job == job and claim and table in claim.tables
        clash = None if is_own else f"{head.facts.writer} writes it"
    elif resources.identity(table):
        clash = clash or "a topic or a view has that name"
    for path in job_files(project):
        with suppress(ReservoirError):  # it cannot run, so it writes nothing
            if path.stem != job and table in written_by(project, read_job(path)):
                clash = f"job {path.stem} writes it"
    if clash:
        raise ReservoirError(f"Cannot write table {table}, since {clash}. Give another --into.")


def _candidates(project: Project, frozen: Frozen, order: Order) -> list[Candidate]:
    if not (order.code or "").isprintable():
        raise ReservoirError(f"{order.code!r} names no code. Write it as score.py or score.py:score.")
    task = ("find", order.code or "", bool(order.input or order.streaming))
    said: list[str] = []
    try:
        with hosted(project, frozen, task, said.append) as host:
            found = msgspec.json.decode(host.call(b"", Say.FOUND, lambda: None), type=list[Candidate])
    except (msgspec.DecodeError, TooLarge):
        raise ReservoirError("The sandbox's Python gave no sound answer. Check its packages.") from None
    except ReservoirError as error:
        raise ReservoirError(" ".join([str(error), *said[-1:]])) from None
    return [each for each in found if each.code.isprintable()]


def _install(project: Project, by: Principal, sandbox: Sandbox, promotion: Promotion) -> Promotion:
    name, order = sandbox.description.name, promotion.order
    path = job_file(project, promotion.job) or Path(project.root, "jobs", f"{promotion.job}.yml")
    content = orders.job_text(sandbox, order, str(promotion.frozen)).encode()
    parse_job(content, path)
    if order.streaming:
        _require_topic(project, str(order.input))
    audit.record(project, by, "promote sandbox", name, f"{order.code} as job {order.job}, into {order.into}")
    earlier = claim_on(project, promotion.job)
    set_claim(
        project,
        promotion.job,
        Claim(name, frozenset({promotion.table, *(earlier.tables if earlier else ())})),
    )
    path.parent.mkdir(exist_ok=True)
    replace_file(path, content)
    path.chmod(0o644)
    change_sandbox(project, name, _retiring([promotion.job], promotion))
    return promotion


def _require_topic(project: Project, table: str) -> None:
    resources = Resources(project, committed=False)
    head = resources.head(table)
    if not head.facts.topic if head else resources.is_view(table) or resources.current_of(table):
        raise ReservoirError(f"No topic fills {table}, so it is no stream. Use --on-change {table}.")
