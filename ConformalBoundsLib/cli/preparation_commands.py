"""Commands that come before commissioning: fit a protocol to a scanner, and check a cohort."""

from pathlib import Path

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import PATH, show
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow import study as studies
from ConformalBoundsLib.workflow.protocol_files import load_protocol, save_protocol


@click.command("protocol")
@click.argument("scan", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="FILE.toml", help="The file to write.")
@options.protocol
@options.progress
@options.as_json
def make_protocol(
    scan: Path, out: Path, protocol: str | None, progress: Progress, as_json: bool
) -> None:
    """Make a protocol with the geometry and noise of a measured scan."""
    from ConformalBoundsLib.formats.scans import read_scan
    from ConformalBoundsLib.workflow.scanner import field_of_view_text, protocol_of

    if out.exists():
        raise UserError(f"{out} exists. Choose another name.")
    base = load_protocol(protocol)
    measured = read_scan(scan, base.scan.water_per_mm)
    save_protocol(out, protocol_of(measured, base))
    text = field_of_view_text(measured)
    show(as_json, {"protocol": out, "field_of_view": text}, [f"Wrote {out}.", text])


@click.command()
@click.argument("cohort", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="STUDY", help="A new folder, or a study.")
@options.protocol
@options.side
@click.option(
    "--exclude",
    type=(str, str),
    multiple=True,
    metavar="PATIENT REASON",
    help="Leave a patient out.",
)
@options.functions
@options.seed
@options.progress
@options.as_json
def preview(
    cohort: Path,
    out: Path,
    protocol: str | None,
    side: str | None,
    exclude: tuple[tuple[str, str], ...],
    functions: Path | None,
    seed: int | None,
    progress: Progress,
    as_json: bool,
) -> None:
    """Contour a cohort's full CTs into a gallery, before anything is reconstructed."""
    from ConformalBoundsLib.report.gallery import draw_gallery
    from ConformalBoundsLib.workflow.commission import Options, commission
    from ConformalBoundsLib.workflow.enrolment import find_patients
    from ConformalBoundsLib.workflow.executors import estimate_text

    chosen = Options(
        protocol=load_protocol(protocol) if protocol else None,
        seed=seed,
        side=side,
        functions=functions,
        exclusions=dict(exclude),
        enrol_only=True,
    )
    study = commission(cohort, out, chosen, progress)
    draw_gallery(study, find_patients(cohort, out), out / "gallery.png")
    included = study.in_state(studies.INCLUDED)
    lines = [
        estimate_text(study.protocol, len(included)),
        *(f"{m.name}, {m.state}: {m.reason}" for m in study.members if m.state != studies.INCLUDED),
    ]
    content = {
        "gallery": out / "gallery.png",
        "patients": [m.name for m in included],
        "summary": lines,
    }
    show(as_json, content, [f"The contours are in {out / 'gallery.png'}.", *lines])
