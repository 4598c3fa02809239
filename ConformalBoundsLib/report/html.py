"""A result as one self-contained page. All that came from a user or a file is escaped."""

import base64
import hashlib
import io
from collections.abc import Iterable
from html import escape

from matplotlib.figure import Figure

from ConformalBoundsLib import __version__
from ConformalBoundsLib.report.figures import bounds_figure, histograms_figure
from ConformalBoundsLib.report.tables import interval_columns
from ConformalBoundsLib.report.wording import statements
from ConformalBoundsLib.workflow.answers import Answer
from ConformalBoundsLib.workflow.identity import patient_label
from ConformalBoundsLib.workflow.result import CALIBRATION, MANIFEST, Result
from ConformalBoundsLib.workflow.reviews import review_lines

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse }
td, th { border-bottom: 1px solid #bbb; padding: .25em .7em; text-align: left }
img { max-width: 100% } .warning { border: 2px solid #d55e00; padding: .6em; font-weight: bold }
"""


def _table(columns: dict[str, list[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join(row("td", cells) for cells in zip(*columns.values(), strict=True))
    return f"<table>{row('th', columns)}\n{body}</table>"


def _list(lines: Iterable[str]) -> str:
    return "<ul>" + "\n".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def _picture(figure: Figure | None, description: str) -> str:
    if figure is None:
        return ""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<p><img alt="{escape(description)}" src="data:image/png;base64,{data}"></p>'


def report(result: Result, answer: Answer, metric: str) -> str:
    calibration, patient = result.calibration, escape(patient_label(result.case.identity))
    choice = "α and the method are the commissioned ones."
    commissioned = ""
    if answer.exploratory:
        choice = (
            f"α or the method differs from the commissioned α = {calibration.alpha:g} and "
            f"{calibration.method} method."
        )
        commissioned = "<h2>As commissioned</h2>" + _table(
            interval_columns(result.commissioned_answer())
        )
    provenance = {
        "Patients in the cohort": str(calibration.size),
        **{
            f"Patients {key.replace('_', ' ')}": str(count)
            for key, count in vars(calibration.counts).items()
        },
        "Protocol fingerprint": calibration.fingerprint or "none: the calibration is from a table",
        **{
            f"SHA-256 of {name}": hashlib.sha256((result.folder / name).read_bytes()).hexdigest()
            for name in (MANIFEST, CALIBRATION)
        },
        **{f"Result: {key}": str(value) for key, value in result.provenance.items()},
        "Report: program": __version__,
        **{key: str(value) for key, value in (calibration.process or {}).items()},
    }
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>ConformalBounds: {patient}</title><style>{STYLE}</style></head><body>
<h1>{patient}</h1>
<p class="warning">NOT FOR PLANNING. Research software, not a medical device.</p>
<h2>Intervals at α = {answer.alpha:g}, {escape(answer.method)} method</h2>
{_table(interval_columns(answer))}
{_list([choice, *statements(answer), *review_lines(result.folder)])}
{commissioned}
{_picture(bounds_figure(result, answer, metric), f"The samples nearest the bounds of {metric}")}
{_picture(histograms_figure(result), "Dose-volume histograms of all samples")}
<h2>Provenance and protocol</h2>
{_table({"Item": list(provenance), "Value": list(provenance.values())})}
</body></html>
"""
