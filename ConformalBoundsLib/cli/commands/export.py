"""`export`: a result as DICOM, NRRD or NIfTI, with its report."""

from dataclasses import replace
from pathlib import Path

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import PATH
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.inputs import Input, input_kind
from ConformalBoundsLib.workflow.folders.result import load_result
from ConformalBoundsLib.workflow.folders.staging import Output
from ConformalBoundsLib.workflow.mri.result import load_mri_result


@click.command()
@click.argument("result", type=PATH)
@options.output("DIR", "A new or empty folder.")
@click.option("--format", "form", type=options.choice("dicom", "nrrd", "nifti"), required=True)
@click.option("--metric", metavar="M", help="The metric to export. The default is the first.")
@options.other_alpha
@options.other_method
@click.option("--inliers", is_flag=True, help="Export the inliers too.")
@click.option("--outliers", is_flag=True, help="Export the outliers too.")
@click.option(
    "--pixel-wise", is_flag=True, help="Export each voxel's quantiles too, which have no guarantee."
)
@options.other_gamma
@options.other_delta
@options.reported
def export(
    result: Path,
    out: Output,
    form: str,
    metric: str | None,
    alpha: float | None,
    method: str | None,
    inliers: bool,
    outliers: bool,
    pixel_wise: bool,
    gamma: float | None,
    delta: float | None,
    report: Reporter,
) -> None:
    """Export the bound volumes, with contours, dose and a report."""
    from ConformalBoundsLib.report.export import Selection
    from ConformalBoundsLib.report.export import export as run

    wanted = {"inliers": inliers, "outliers": outliers, "pixel-wise": pixel_wise}
    groups = [name for name, is_wanted in wanted.items() if is_wanted]
    risk: Json = {key: v for key, v in (("gamma", gamma), ("delta", delta)) if v is not None}
    if input_kind(result) == Input.MRI_RESULT:
        from ConformalBoundsLib.report.mri.outputs import export as run_mri

        if groups or (metric, alpha, method) != (None, None, None):
            raise UserError(
                "An MRI result has no metrics or samples. It takes only --gamma and --delta."
            )
        *volumes, page = run_mri(replace(load_mri_result(result), **risk), out, form)
    elif risk:
        raise UserError("--gamma and --delta are for MRI results. For this one, use --alpha.")
    else:
        selection = Selection(form, metric, alpha, method, groups)
        *volumes, page = run(load_result(result), out, selection, report.progress)
    report.show({"volumes": volumes, "report": page}, ["Wrote:", *map(str, [*volumes, page])])
