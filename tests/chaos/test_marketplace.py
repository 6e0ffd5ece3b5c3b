"""A short run of the marketplace's workers under a kill."""

import secrets

from chaos.marketplace import run
from chaos.runner import Plan


def test_killed_stages_neither_lose_nor_double_a_document(broker, registry_url, tmp_path):
    print("seed", seed := secrets.randbelow(10**6))

    report = run(Plan(seed, workers=2), tmp_path, broker, registry_url, faults=["kill of all"])

    assert not report.violations, str(report)
    assert report.documents > 50
