"""What a run did and found."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median


@dataclass(frozen=True)
class Round:
    """One fault, and the recovery from it."""

    fault: str
    seconds: float
    commits: int
    records: int  # produced meanwhile


@dataclass
class Report:
    rounds: list[Round] = field(default_factory=list)
    merges: int = 0  # commits by compaction
    facts: list[str] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)

    def __str__(self):
        lines = [f"{'fault':<32}{'count':>6}{'mean s':>8}{'fewest commits':>16}"]
        for fault, count in sorted(Counter(each.fault for each in self.rounds).items()):
            rounds = [each for each in self.rounds if each.fault == fault]
            seconds, commits = sum(each.seconds for each in rounds), min(each.commits for each in rounds)
            lines.append(f"{fault:<32}{count:>6}{seconds / count:>8.1f}{commits:>16}")
        if self.rounds:
            commits = [each.commits for each in self.rounds]
            lines += [
                f"\n{len(self.rounds)} faults in {sum(each.seconds for each in self.rounds):.0f} s, "
                f"while {sum(each.records for each in self.rounds):,} records were produced",
                f"Commits from one fault to the next: at least {min(commits)}, median {median(commits):g}",
            ]
        verdict = [f"VIOLATION: {violation}" for violation in self.violations] or ["No violations."]
        return "\n".join([*lines, *self.facts, *verdict])
