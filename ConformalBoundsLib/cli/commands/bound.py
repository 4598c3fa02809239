"""`bound`: a new patient's intervals."""

import os
from pathlib import Path
from typing import Any

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import PATH
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.formats.inputs import CASES, Input, input_kind
from ConformalBoundsLib.report.tables import aligned, interval_columns
from ConformalBoundsLib.report.wording import statements
from ConformalBoundsLib.workflow.calibration.calibration import load_calibration
from ConformalBoundsLib.workflow.folders.identity import read_identity
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.protocol.limits import check_typed

NOT_KEPT = "The edit was not stored. To keep it for export, add --out and a result's folder."


@click.command(epilog=f"CASE is one of: {'; '.join(CASES)}.")
@click.argument("calibration", type=PATH, metavar="CALIBRATION.json")
@click.argument("case", type=PATH)
@options.series
@options.output("RESULT", "Keep the samples and intervals in this folder.", required=False)
@options.side
@click.option(
    "--structures",
    type=PATH,
    metavar="FILE",
    help="Contours that were corrected on the as-measured image: RTSTRUCT, SEG or a label map. "
    "With --plan, the plan's own contours.",
)
@options.plan
@click.option(
    "--dose",
    type=PATH,
    multiple=True,
    metavar="RTDOSE",
    help="The plan's own dose, to check the dose engine against. Several are added.",
)
@options.registration
@options.functions
@click.option(
    "--identity", type=PATH, metavar="FILE.json", help="DICOM attributes for a case that has none."
)
@options.other_alpha
@options.other_method
@click.option(
    "--limit",
    "limits",
    multiple=True,
    metavar='"METRIC<VALUE"',
    help="Give a verdict on this limit. It may also have <=, > or >=, and a unit.",
)
@options.computing
def bound(
    calibration: Path,
    case: Path,
    series: int | None,
    out: Output | None,
    identity: Path | None,
    report: Reporter,
    **given: Any,
) -> None:
    """Give each metric's interval for a new patient."""
    # Samples are measured while the next are drawn. A kernel's idle thread must give up its core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from ConformalBoundsLib.workflow.bound.request import Request
    from ConformalBoundsLib.workflow.bound.run import bound as run

    check_typed(given["limits"])
    request = Request(out=out, identity=read_identity(identity) if identity else {}, **given)
    has_images = request.structures or input_kind(case) not in (Input.TABLE, Input.RESULT)
    used = str(report.device(request.device)) if has_images else None
    found = run(
        load_calibration(calibration), options.chosen_series(case, series), request, report.progress
    )
    unkept = [NOT_KEPT] if request.structures and found.edited and not out else []
    report.show(
        found.as_json() | {"result": out and out.path, "device": used},
        [aligned(interval_columns(found)), "", *statements(found), *unkept],
    )
