"""`mri`: pixel-wise intervals for accelerated MRI."""

from dataclasses import asdict, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import DELTA, GAMMA, PATH, Command, Share, choice
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.conformal.risk import BOUNDS
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.mri.settings import MASK_KINDS, PRESETS, RECONSTRUCTOR_NAMES, Sampling
from ConformalBoundsLib.report.tables import aligned, columns_of
from ConformalBoundsLib.workflow.folders.mri_files import MRI_SHOWN
from ConformalBoundsLib.workflow.folders.output_kinds import MRI_CALIBRATION, MRI_VALIDATION, REPORT
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.mri import calibration as calibrations
from ConformalBoundsLib.workflow.mri.calibration import RiskSettings

if TYPE_CHECKING:
    from ConformalBoundsLib.workflow.mri.models import Trained


def _sampling(command: Command) -> Command:
    @click.option("--mask", type=choice(*MASK_KINDS), default="random", show_default=True)
    @click.option(
        "--acceleration", type=Share("Use 4 for 4×"), default=4, show_default=True, metavar="R"
    )
    @click.option(
        "--coils",
        type=click.IntRange(1, 32),
        metavar="N",
        help="How many to simulate for a magnitude volume. By default each subject draws a number.",
    )
    @wraps(command)
    def gathered(mask: Any, acceleration: float, **others: Any) -> None:
        if not 1.5 <= acceleration <= 16:
            raise UserError(f"The acceleration is {acceleration:g}. It must be 1.5 to 16.")
        command(sampling=Sampling(mask, acceleration), **others)

    return gathered


def _terms(command: Command) -> Command:
    @click.option(
        "--gamma",
        type=GAMMA,
        default=0.05,
        show_default=True,
        help="The share of pixels that may be missed.",
    )
    @click.option(
        "--delta",
        type=DELTA,
        default=0.1,
        show_default=True,
        help="The chance that the promise fails.",
    )
    @click.option(
        "--bound",
        type=choice(*BOUNDS),
        default="wsr",
        help="Waudby-Smith–Ramdas, or Hoeffding-Bentkus.",
    )
    @click.option(
        "--region", type=choice("anatomy", "all"), default="anatomy", help="Which pixels count."
    )
    @_sampling
    @wraps(command)
    def gathered(**given: Any) -> None:
        terms = RiskSettings(**{key: given.pop(key) for key in vars(RiskSettings())})
        command(terms=terms, **given)

    return gathered


def _loaded(model: Path, device: str, report: Reporter) -> "Trained":
    from ConformalBoundsLib.workflow.mri.models import load_model

    return load_model(model, report.device(device, own_kernels=False).name)


@click.group()
def mri() -> None:
    """Give each pixel of an accelerated MRI an interval."""


@mri.command()
@click.argument("subjects", type=PATH)
@options.output("MODEL", "A new folder, or one to resume.")
@click.option("--preset", type=choice(*PRESETS), default="quick", show_default=True)
@click.option(
    "--reconstructor",
    type=choice(*RECONSTRUCTOR_NAMES),
    help="By default adaptive for quick, and the paper's modl for paper.",
)
@options.computing
def train(
    subjects: Path,
    out: Output,
    preset: str,
    reconstructor: Any,
    seed: int,
    device: str,
    report: Reporter,
) -> None:
    """Train a reconstructor, and then a network that predicts its error."""
    from ConformalBoundsLib.workflow.mri.train import train as run

    chosen = report.device(device, own_kernels=False)
    settings = PRESETS[preset]
    settings = replace(settings, reconstructor=reconstructor or settings.reconstructor)
    made = run(subjects, out, settings, seed, chosen.name, report.progress)
    lines = [f"Wrote {out.path}, trained on {made['subjects']} subjects."]
    if made["kept_aside"]:
        lines.append(
            f"On {made['kept_aside']} more, at 4×: {made['psnr_db']:.1f} dB, "
            f"against {made['zero_filled_psnr_db']:.1f} dB zero-filled."
        )
    report.show({"model": out.path, "device": str(chosen), **made}, lines)


@mri.command()
@click.argument("model", type=PATH)
@click.argument("case", type=PATH)
@options.output("FILE", "A .nrrd or .nii.gz file.")
@_sampling
@options.computing
def reconstruct(
    model: Path,
    case: Path,
    out: Output,
    sampling: Sampling,
    coils: int | None,
    seed: int,
    device: str,
    report: Reporter,
) -> None:
    """Reconstruct k-space. A case that is fully sampled is undersampled first."""
    from ConformalBoundsLib.workflow.mri.reconstruct import reconstruct_into

    made = reconstruct_into(_loaded(model, device, report), case, out, sampling, coils, seed)
    kind = "simulated" if made["simulated"] else "measured"
    used = Sampling(made["mask"], made["acceleration"])
    report.show(made, [f"Wrote {out.path}, from {kind} k-space with {used}."])


@mri.command()
@click.argument("model", type=PATH)
@click.argument("subjects", type=PATH)
@options.output("CALIBRATION.json", "The file to write.")
@_terms
@options.computing
def calibrate(
    model: Path,
    subjects: Path,
    out: Output,
    terms: RiskSettings,
    seed: int,
    device: str,
    report: Reporter,
) -> None:
    """Find how far to widen the predicted error, on subjects who did not train the model."""
    from ConformalBoundsLib.workflow.mri.calibrate import calibrate as run
    from ConformalBoundsLib.workflow.mri.forecast import with_more_subjects

    with staged(out, MRI_CALIBRATION) as file:
        made = run(_loaded(model, device, report), subjects, terms, seed, report.progress)
        factor, count = made.lambda_for(terms.gamma, terms.delta), len(made.subjects)
        calibrations.save_mri_calibration(file, made)
    content = {"calibration": out.path, "lambda": factor, "subjects": count, "kspace": made.kspace}
    line = f"Wrote {out.path}: λ = {factor:.3g} from {count} subjects, "
    line += f"for {made.kspace} k-space with {terms.sampling}."
    more = with_more_subjects(np.array(made.losses), np.array(made.lambdas), terms, count, factor)
    gains = [f"{row['shorter_by']:.0%} shorter with {row['subjects']} subjects" for row in more]
    advice = f"The intervals would be about {', '.join(gains)}."
    report.show(content | asdict(terms) | {"more_subjects": more}, [line, advice])


@mri.command()
@click.argument("model", type=PATH)
@click.argument("calibration", type=PATH, metavar="CALIBRATION.json")
@click.argument("case", type=PATH)
@options.output("RESULT", "The folder to write.")
@options.other_gamma
@options.other_delta
@options.computing
def bound(
    model: Path,
    calibration: Path,
    case: Path,
    out: Output,
    gamma: float | None,
    delta: float | None,
    seed: int,
    device: str,
    report: Reporter,
) -> None:
    """Give every pixel's interval. CASE is k-space, a magnitude volume or an earlier result."""
    from ConformalBoundsLib.report.mri.wording import headline, statements
    from ConformalBoundsLib.workflow.mri.bound import bound as run

    opened = calibrations.load_mri_calibration(calibration)
    report.progress("Reconstruction", 0, 1)
    result = run(lambda: _loaded(model, device, report), opened, case, out, gamma, delta, seed)
    report.progress("Reconstruction", 1, 1)
    files = {name: out.path / f"{name}.nrrd" for name in MRI_SHOWN}
    lines = [headline(result), *statements(result), *map(str, files.values())]
    report.show(result.as_json() | files | {"result": out.path}, lines)


@mri.command()
@click.argument("model", type=PATH)
@click.argument("subjects", type=PATH)
@options.output("DIR", "The folder to write.")
@_terms
@options.computing
def validate(
    model: Path,
    subjects: Path,
    out: Output,
    terms: RiskSettings,
    seed: int,
    device: str,
    report: Reporter,
) -> None:
    """Measure the risk over random splits of unseen subjects, into a report."""
    from ConformalBoundsLib.report.mri import outputs
    from ConformalBoundsLib.workflow.mri.validate import validate as run

    with staged(out, MRI_VALIDATION) as scratch:
        found = run(_loaded(model, device, report), subjects, terms, seed, report.progress)
        content = outputs.write_validation(scratch, found)
    notes = {
        "splits": outputs.SLICES_NOTE,
        "widths": outputs.QUALITY_NOTE,
        "more_subjects": outputs.MORE_NOTE,
        "lesions": outputs.LESIONS_NOTE,
    }
    tables = [
        f"{notes[key]}\n{aligned(columns_of(content[key]))}\n" for key in notes if content[key]
    ]
    page, quality = out.path / REPORT, "PSNR {psnr_db:.1f} dB, correlation {correlation:.2f}."
    report.show(
        content | {"report": page}, [*tables, quality.format(**content), f"The report is {page}."]
    )
