"""`GET /metrics`."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from reservoir.errors import Forbidden
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_deploy.monitoring.measuring import PATIENCE, measure

_SHARE = 0.8  # of the scraper's time-out, after which it gets what there is


def metrics_router(project: Project) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics")
    def metrics(
        who: Caller,
        part: Annotated[list[str] | None, Query()] = None,
        x_prometheus_scrape_timeout_seconds: Annotated[float, Header(gt=0)] = PATIENCE,
    ) -> Response:
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

        from reservoir_deploy.monitoring.exposition import exposition

        if not (who.unlimited or project.settings.monitoring.scraper in who.grantees):
            raise Forbidden(
                f"{who.name} may not read the metrics. An administrator may, and so may the user or group "
                "that `monitoring.scraper` names."
            )
        samples = measure(
            project, part or (), patience=min(PATIENCE, _SHARE * x_prometheus_scrape_timeout_seconds)
        )
        return Response(exposition(samples), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
