"""Endpoints that render a version's report, and charts for the console."""

from fastapi.responses import HTMLResponse

from service.api.core.app_state import AppStateDep
from service.api.core.auth import CALIBRATE, PREDICT, CallerDep, create_router
from service.api.core.params import ModelName, VersionRef
from service.api.versions.report_service import render_report
from soilcal.report.charts import Chart
from soilcal.report.svg import render_chart
from soilcal.report.templating import PAGE_HEADERS

router = create_router("/v1", "Reports")


@router.get(
    "/models/{name}/versions/{ref}/report", response_class=HTMLResponse, openapi_extra=CALIBRATE
)
async def get_report(
    name: ModelName, ref: VersionRef, state: AppStateDep, caller: CallerDep
) -> HTMLResponse:
    """Get a self-contained, printable report. It contains the dataset's sample ids."""
    return HTMLResponse(await render_report(state, caller, name, ref), headers=PAGE_HEADERS)


@router.post("/charts", response_class=HTMLResponse, openapi_extra=PREDICT)
def draw_chart(body: Chart) -> HTMLResponse:
    """Render a chart as the report does: an HTML figure, styled by `/console/report.css`."""
    return HTMLResponse(render_chart(body), headers=PAGE_HEADERS)
