"""`preview`: a cohort's contours, before any reconstruction."""

from pathlib import Path
from typing import Any

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import PATH
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.workflow.folders import study as studies
from ConformalBoundsLib.workflow.folders.staging import Output


@click.command()
@click.argument("cohort", type=PATH)
@options.output("STUDY", "A new folder, or a study.")
@click.option(
    "--exclude",
    type=(str, str),
    multiple=True,
    metavar="PATIENT REASON",
    help="Leave a patient out.",
)
@options.metrics("Add a metric to the protocol's.", "added_metrics")
@options.for_study
def preview(
    cohort: Path, out: Output, exclude: tuple[tuple[str, str], ...], report: Reporter, **given: Any
) -> None:
    """Contour a cohort's full CTs or full scans into a gallery, before any sample is made."""
    from ConformalBoundsLib.report.gallery import draw_gallery
    from ConformalBoundsLib.workflow.commission.enrolment import find_patients
    from ConformalBoundsLib.workflow.commission.estimate import estimate_text
    from ConformalBoundsLib.workflow.commission.run import commission
    from ConformalBoundsLib.workflow.commission.study_settings import Options

    chosen = Options(exclusions=dict(exclude), enrol_only=True, **given)
    study = commission(cohort, out, chosen, report.progress)
    gallery = out.path / studies.GALLERY
    draw_gallery(study, find_patients(cohort, out.path), gallery)
    included = study.in_state(studies.INCLUDED)
    lines = [
        estimate_text(study.protocol, len(included)),
        *(f"{m.name}, {m.state}: {m.reason}" for m in study.members if m.state != studies.INCLUDED),
        *(f"{member.name}: {note}" for member in included for note in member.notes),
        f"The truth is each patient's {study.protocol.truth.noun}.",
    ]
    content = {"gallery": gallery, "patients": [m.name for m in included], "summary": lines}
    report.show(content, [f"The contours are in {gallery}.", *lines])
