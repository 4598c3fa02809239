"""`validate`: the evidence for a study's or a table's intervals."""

from pathlib import Path

import click

from ConformalBoundsLib.cli import options
from ConformalBoundsLib.cli.options import PATH
from ConformalBoundsLib.cli.output import Reporter
from ConformalBoundsLib.report.tables import aligned, columns_of
from ConformalBoundsLib.workflow.folders.staging import Output


@click.command()
@click.argument("source", type=PATH, metavar="STUDY|TABLE")
@options.output("DIR", "The folder to write.")
@options.alpha
@click.option(
    "--test",
    type=PATH,
    metavar="STUDY|TABLE",
    help="Bound these patients instead of leaving one out.",
)
@click.option(
    "--attributes",
    type=PATH,
    metavar="TABLE",
    help="Subgroups: a patient column, and others such as sex.",
)
@click.option(
    "--compare",
    type=PATH,
    multiple=True,
    metavar="STUDY",
    help="A study with another number of views.",
)
@options.computing_on_cpu
def validate(
    source: Path,
    out: Output,
    alpha: float,
    test: Path | None,
    attributes: Path | None,
    compare: tuple[Path, ...],
    report: Reporter,
) -> None:
    """Measure the coverage and length of every method, into a report."""
    from ConformalBoundsLib.report.validation import validate_into
    from ConformalBoundsLib.workflow.validation.validate import ValidationOptions

    question = ValidationOptions(alpha=alpha, test=test, attributes=attributes, compared=compare)
    content = validate_into(source, out, question, report.progress)
    rows = [
        {"metric": metric, "method": method, **scores}
        for metric, own in content["metrics"].items()
        for method, scores in own.items()
    ]
    failures = [
        f"TOO FEW COVERED: {row['metric']}, {row['method']}: {row['covered']} of {row['of']}, "
        f"where at least {row['fewest_expected']} were expected."
        for row in content["held_out"]
        if row["too_few"]
    ]
    lines = [aligned(columns_of(rows)), "", *failures, *content["notes"]]
    report.show(content, [*lines, f"The report is {content['report']}."])
