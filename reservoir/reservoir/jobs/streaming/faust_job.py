"""Runs a job that is a Faust app."""

import asyncio
import importlib.util
import sys
import threading
from contextlib import closing
from typing import Any

from reservoir.errors import ReservoirError, suggestion
from reservoir.faust_app import App, make_app, serve
from reservoir.jobs.model import Job
from reservoir.jobs.streaming.context import Reporter
from reservoir.lake.job_tables import folder_name
from reservoir.process import allow_pandas
from reservoir.project import Project
from reservoir.words import ModelError, Word


def run_faust(
    project: Project, job: Job, stop: threading.Event, reporter: Reporter, until_caught_up: bool
) -> None:
    if until_caught_up:
        raise ReservoirError(
            f"Job {job.name} is a Faust app, which cannot tell when it has caught up. Just run it."
        )
    reporter.warn("This is a Faust app, and so at-least-once: after a crash it handles some records again.")
    # `asyncio.run` would wait for ever for an agent that outlived its app, since one restarts when cancelled.
    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(_serve(project, job, stop))


async def _serve(project: Project, job: Job, stop: threading.Event) -> None:
    if failure := await serve(_app(project, job), stop):
        raise ReservoirError(
            f"The Faust app of job {job.name} stopped: {type(failure).__name__}: {str(failure).rstrip('.')}. "
            "Once mended, it goes on from its last committed offsets."
        ) from failure


def _app(project: Project, job: Job) -> App:
    assert job.faust
    written = job.faust.word()
    try:
        if isinstance(found := _named(project, job, written), App):
            return found
        if not callable(found):
            raise ModelError(
                written,
                f"`{written}` is no function, and no app from `reservoir.faust_app.make_app`. Name a function "
                "that takes the app and adds its agents.",
            )
        found(app := make_app(project, job.name))
    except ReservoirError:
        raise
    except Exception as error:
        raise ModelError(written, f"Cannot load `{written}`: {type(error).__name__}: {error}.") from error
    return app


def _named(project: Project, job: Job, written: Word) -> Any:
    file, _, name = written.rpartition(":")
    path = job.path.parent / file
    # Faust names the topics of `group_by` after the agent's module, and no two jobs may share them.
    spec = importlib.util.spec_from_file_location(f"{project.name}.faust.{folder_name(job.name)}", path)
    if not (spec and spec.loader and path.is_file()):
        raise ModelError(
            written, f"`{written}` names no Python file beside the job. Write it as `app.py:build`."
        )
    allow_pandas()
    sys.path.append(str(path.parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(module, name):
        raise ModelError(written, f"{file} has no `{name}`.{suggestion(name, vars(module))}")
    return getattr(module, name)
