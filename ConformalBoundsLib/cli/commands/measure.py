"""`measure`: one patient's metrics."""

from pathlib import Path

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import PATH
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.workflow.protocol.settings import revised
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol


class _WithSeveralDoses(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let `--dose A B` mean two doses. Only its content can tell B from the CT."""
        from ConformalBoundsLib.formats.doses.files import is_dose_file

        spelled_out: list[str] = []
        for argument in args:
            option, value = ["", "", *spelled_out][-2:]
            follows_dose = option == "--dose" or value.startswith("--dose=")
            if follows_dose and not argument.startswith("-") and is_dose_file(Path(argument)):
                spelled_out.append("--dose")
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


@click.command(cls=_WithSeveralDoses)
@click.argument("ct", type=PATH, required=False)
@options.series
@click.option("--structures", type=PATH, metavar="FILE", help="RTSTRUCT, DICOM SEG or .seg.nrrd.")
@click.option(
    "--dose",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="RTDOSE, or a volume file in Gy. Several are added. With --plan, to compare.",
)
@options.plan
@options.registration
@options.metrics("Repeat it for more. The default is the protocol's.")
@options.side
@options.functions
@options.protocol
@options.computing
def measure(
    ct: Path | None,
    series: int | None,
    structures: Path | None,
    dose: tuple[Path, ...],
    plan: Path | None,
    registration: Path | None,
    metrics: tuple[str, ...],
    side: str | None,
    functions: Path | None,
    protocol: str | None,
    seed: int,
    device: str,
    report: Reporter,
) -> None:
    """Measure metrics, such as Heart:Mean[Gy], on one patient.

    Whatever is not given is contoured or planned on the CT.
    """
    from ConformalBoundsLib.formats.patient_files import Export
    from ConformalBoundsLib.formats.plans.treatments import TreatmentFiles
    from ConformalBoundsLib.metrics.functions import functions_for
    from ConformalBoundsLib.report.tables import aligned, measured_columns
    from ConformalBoundsLib.workflow.calibration.own_plan import OwnPlan
    from ConformalBoundsLib.workflow.calibration.reasons import refusals_in_words
    from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
    from ConformalBoundsLib.workflow.pipeline.measure import assess, measure_own_plan
    from ConformalBoundsLib.workflow.pipeline.patient_data import read_patient_data

    if not (ct or structures):
        raise UserError("There is nothing to measure. Give a CT, or --structures, or both.")
    settings = revised(load_protocol(protocol), {"dose": {"side": side}} if side else {})
    metrics = metrics or settings.metrics
    own_functions = functions_for(metrics, functions)
    ct = ct and options.chosen_series(ct, series)
    if plan:
        if ct is None:
            raise UserError("A plan is recalculated on a CT. Give the CT as well.")
        treatment = TreatmentFiles(plan, structures, dose, registration)
        settings = settings.with_own_plan()
        record = measure_own_plan(ct, treatment, settings, metrics, own_functions, device)
        described = settings.dose.description
    else:
        if registration:
            raise UserError("--registration belongs to a plan. Give it with --plan.")
        given = read_patient_data(Export(ct, structures, dose))
        examination = ContoursAndDose(given, settings, device)
        record = assess(examination, metrics, own_functions)
        described = (
            settings.dose.description if examination.planned else "the given dose" if dose else ""
        )
    notes = [*record.notes, *(OwnPlan(**record.own_plan).remarks if record.own_plan else [])]
    notes += refusals_in_words(record.missing)
    content = {
        "metrics": record.values,
        "plan": described or None,
        "notes": notes,
        "doubts": record.doubts,
    }
    report.show(
        content | ({"own_plan": record.own_plan} if record.own_plan else {}),
        [aligned(measured_columns(record.values, described)), *notes, *record.doubts],
    )
