"""What the pages of sandboxes share with the project report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

from reservoir_console.web.parts.controls import link
from reservoir_console.web.parts.text import Badge, empty, tag
from reservoir_deploy.sandbox.model import Stage
from reservoir_deploy.sandbox.report import ProjectReport

STAGES: tuple[Stage, ...] = get_args(Stage)
STYLE = f"<style>{Path(__file__).with_name('sandboxes.css').read_text()}</style>"


def state_of(report: ProjectReport) -> Badge:
    return Badge("running" if report.running else report.state)


def no_sandboxes(title: str) -> None:
    advice = "A sandbox is a private place with notebooks, on the tables that their owners approve."
    with empty(title, advice, "science"):
        link("Request the first", "/request-sandbox", "plain")


def stage_track(current: Stage, choose: Callable[[Stage], object] | None = None) -> None:
    """The stages of a data project, filled as far as it has come."""
    with tag("ol", classes="track", aria_label="Stage"):
        for place, stage in enumerate(STAGES):
            with tag("li", classes="reached" * (place <= STAGES.index(current))):
                here = "step" if stage == current else "false"
                step = tag("button" if choose else "span", stage.capitalize(), aria_current=here)
            if choose:
                step.on("click", partial(choose, stage), [])
