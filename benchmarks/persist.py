"""The `persist` benchmark: from a filled topic to Parquet files partitioned by month."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.contender import US, Contender, Reservoir
from benchmarks.options import keep_option, output_option, save
from benchmarks.peers import Flink, Quix, Spark
from benchmarks.report import Figures, Result, advantage, medians, print_results
from benchmarks.scratch import scratch_hdfs, scratch_project
from benchmarks.topics import FilledTopic, filled_topic
from benchmarks.trial import trial
from benchmarks.workloads import WORKLOADS, Workload
from reservoir.progress import note
from reservoir.project import Project

CONTENDERS: dict[str, Contender] = {each.name: each for each in (Reservoir(), Spark(), Flink(), Quix())}
PEERS = [name for name in CONTENDERS if name != US]
REMOTE_PEERS = ["spark"]
OWN_HDFS = "hdfs"
Settings = Mapping[str, Mapping[str, str]]  # by contender


@dataclass(frozen=True)
class Plan:
    peers: Sequence[str]
    rounds: int
    copies: int | None
    lakes: str | None
    settings: Settings


def _peers(_context: click.Context, _option: click.Parameter, written: str | None) -> list[str] | None:
    if written is None:
        return None
    names = [] if written == "none" else written.split(",")
    if unknown := set(names) - set(PEERS):
        raise click.BadParameter(f"{', '.join(sorted(unknown))}: choose from {', '.join(PEERS)}, or none.")
    return names


def _settings(_context: click.Context, _option: click.Parameter, written: Sequence[str]) -> Settings:
    settings = {name: dict(contender.settings) for name, contender in CONTENDERS.items()}
    for text in written:
        if not (match := re.fullmatch(rf"({'|'.join(CONTENDERS)}):([^=]+)=(.*)", text)):
            raise click.BadParameter(f"{text}: write WHO:NAME=VALUE, with one of {', '.join(CONTENDERS)}.")
        settings[match[1]][match[2]] = match[3]
    return settings


@click.command()
@click.option(
    "--workload", "workloads", type=click.Choice(list(WORKLOADS)), multiple=True, help="Default: all."
)
@click.option(
    "--peers", callback=_peers, metavar="A,B", help=f"Of {', '.join(PEERS)}; or none. Default: all."
)
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--copies", type=click.IntRange(min=1), help="The size of each workload. Default: full size.")
@keep_option
@click.option(
    "--lake", metavar="URI", help="Write under this folder or URI. `hdfs` starts an HDFS to write to."
)
@click.option(
    "--set", "settings", callback=_settings, multiple=True, metavar="WHO:NAME=VALUE", help="Try a setting."
)
@output_option
def persist(
    workloads: Sequence[str],
    peers: list[str] | None,
    rounds: int,
    copies: int | None,
    keep: Path | None,
    lake: str | None,
    settings: Settings,
    output: Path | None,
) -> None:
    """Store topics with Reservoir and each peer in turn, check the outputs, and compare the medians."""
    remote = lake is not None and (lake == OWN_HDFS or "://" in lake)
    able = REMOTE_PEERS if remote else PEERS
    if unable := set(peers or ()) - set(able):
        raise click.UsageError(
            f"The jobs of {', '.join(sorted(unable))} write to local folders only, not {lake}."
        )
    results: list[Result] = []
    with scratch_project(keep) as project, _lakes(lake) as lakes:
        plan = Plan(able if peers is None else peers, rounds, copies, lakes, settings)
        for name in workloads or WORKLOADS:
            results += _compare(project, WORKLOADS[name], plan)
            save(results, output)
    print_results(results)


@contextmanager
def _lakes(given: str | None) -> Iterator[str | None]:
    if given == OWN_HDFS:
        with scratch_hdfs() as uri:
            yield uri
    else:
        yield given and (given.rstrip("/") if "://" in given else str(Path(given).resolve()))


def _compare(project: Project, workload: Workload, plan: Plan) -> list[Result]:
    copies = plan.copies or workload.copies
    names = [US, *(peer for peer in workload.peers if peer in plan.peers)]
    # Quix Streams would need many minutes for the whole, and its start-up is short.
    topics = {name: filled_topic(project, workload, 1 if name == "quix" else copies) for name in names}
    rounds = _take_turns(project, topics, plan)
    ours = medians(rounds[US])
    return [
        Result(
            workload=workload.name,
            contender=name,
            software=CONTENDERS[name].software,
            settings=plan.settings[name],
            records=topics[name].records,
            rounds=figures,
            median=medians(figures),
            our_advantage=None if name == US else advantage(ours, medians(figures)),
        )
        for name, figures in rounds.items()
    ]


def _take_turns(project: Project, topics: Mapping[str, FilledTopic], plan: Plan) -> dict[str, list[Figures]]:
    """Rounds are interleaved, so that a slow spell of the machine falls on all contenders."""
    rounds: dict[str, list[Figures]] = {name: [] for name in topics}
    for number in range(1, plan.rounds + 1):
        for name, topic in topics.items():
            figures = trial(CONTENDERS[name], plan.settings[name], project, topic, plan.lakes)
            rounds[name].append(figures)
            note(
                f"{topic.name}, round {number} of {plan.rounds}, {name}: "
                f"{figures.records_per_second:,.0f} records/s, {figures.cpu_us_per_record:.2f} µs a record, "
                f"{figures.peak_rss_mb:,.0f} MB; the output agrees"
            )
    return rounds
