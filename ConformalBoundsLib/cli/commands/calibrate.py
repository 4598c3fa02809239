"""`calibrate`: a calibration from a study or a table."""

from dataclasses import asdict
from pathlib import Path

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import METHOD, PATH
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.conformal.intervals import DEFAULT_METHOD
from ConformalBoundsLib.report.wording import FULL_SCAN
from ConformalBoundsLib.workflow.calibration.calibration import save_calibration
from ConformalBoundsLib.workflow.folders import output_kinds
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.protocol.toml_files import load_protocol


@click.command()
@click.argument("source", type=PATH, metavar="STUDY|TABLE")
@options.output("CALIBRATION.json", "The file to write.")
@options.alpha
@click.option("--method", type=METHOD, default=DEFAULT_METHOD, show_default=True)
@click.option(
    "--confidence",
    type=options.Share("Use 0.9 for 90%"),
    metavar="C",
    help="The chance that this calibration has the coverage, such as 0.9.",
)
@click.option("--joint", is_flag=True, help="Cover all the metrics at once.")
@options.metrics("Keep only these metrics, or these columns.")
@click.option(
    "--protocol", metavar="P", help="A protocol file with the scales for --joint, as a table needs."
)
@click.option(
    "--hold-out", metavar="PATIENT", help="Leave one patient out, to bound them and nobody else."
)
@options.reported
def calibrate(
    source: Path,
    out: Output,
    alpha: float,
    method: str,
    confidence: float | None,
    joint: bool,
    metrics: tuple[str, ...],
    protocol: str | None,
    hold_out: str | None,
    report: Reporter,
) -> None:
    """Make a calibration file from a study or a table of metrics."""
    from ConformalBoundsLib.workflow.commission.calibrate import calibrate as run

    with staged(out, output_kinds.CALIBRATION) as file:
        made = run(
            source,
            alpha,
            method,
            hold_out,
            confidence=confidence,
            joint=joint,
            metrics=metrics,
            protocol=load_protocol(protocol) if protocol else None,
        )
        save_calibration(file, made)
    needed, counts = made.patients_needed(alpha, method), asdict(made.counts)
    sizes = {metric: cohort.size for metric, cohort in made.cohorts().items()}
    content = {
        "calibration": out.path,
        "alpha": alpha,
        "method": method,
        "confidence": confidence,
        "joint": joint,
        "truth": made.truth.source,
        "patients_by_metric": sizes,
        "scales": made.scales,
        "patients": made.size,
        "patients_needed": needed,
        "counts": counts,
        "metrics": made.metrics,
        "fingerprint": made.fingerprint,
    }
    lines = [
        f"Wrote {out.path}: {made.size} patients, α = {alpha:g}, {method} method. "
        f"That needs {needed} patients.",
        f"Its metrics are: {', '.join(made.metrics)}.",
    ]
    lines += [
        f"Patients {key.replace('_', ' ')}: {count}." for key, count in counts.items() if count
    ]
    lines += [FULL_SCAN] if made.truth.is_full_scan else []
    lines += [
        f"{metric} has {size} patients. The others' images lack what it needs."
        for metric in (made.protocol.metrics if made.protocol and not metrics else made.metrics)
        if (size := sizes.get(metric, 0)) < made.size
    ]
    if made.size < needed:
        lines.append(f"Every interval will be unbounded: this promise needs {needed} patients.")
    report.show(content, lines)
