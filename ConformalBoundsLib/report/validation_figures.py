"""The pictures of a validation."""

from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ConformalBoundsLib.anatomy.names import planned_name
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.roles import PIXEL_WISE, ImageKey
from ConformalBoundsLib.formats.structures.segmentations import read_shares
from ConformalBoundsLib.report.slices import AXIAL, draw_difference, draw_slice, literal, middle_mm
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.folders.samples import SampleFolder
from ConformalBoundsLib.workflow.validation.baseline import SORTED
from ConformalBoundsLib.workflow.validation.comparisons import retrieved
from ConformalBoundsLib.workflow.validation.summaries import MAIN, Rows
from ConformalBoundsLib.workflow.validation.validate import Validation

PAPERS_METRIC = "Heart:Max[Gy]"


def _by_metric(rows: Rows) -> dict[str, Rows]:
    return {literal(metric): list(own) for metric, own in groupby(rows, lambda row: row["metric"])}


def _panels(groups: dict[str, Rows], height: float) -> tuple[Figure, list]:
    columns = min(len(groups), 4)
    lines = -(-len(groups) // columns)
    figure = Figure(figsize=(3 * columns + 0.5, height * lines), layout="constrained")
    panels = [figure.add_subplot(lines, columns, n + 1) for n in range(len(groups))]
    for axes, title in zip(panels, groups, strict=True):
        axes.set_title(title, fontsize=10)
    return figure, panels


def _from_zero(axes: Axes) -> None:
    """Zero counts as data, so that the margin above the lines is a share of the whole height."""
    axes.update_datalim([(0, 0)], updatex=False)
    axes.set_ylim(0, None)


def errors_by_size(rows: Rows) -> Figure:
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    axes = figure.subplots()
    for metric, own in _by_metric(rows).items():
        errors = [row["error_percent"] for row in own]
        axes.plot([row["samples"] for row in own], errors, "o-", label=metric)
    axes.set(xlabel="Samples", ylabel="Median retrieval error (%)")
    _from_zero(axes)
    figure.legend(loc="outside right center")
    return figure


def lengths_by_views(rows: Rows) -> Figure:
    groups = _by_metric(rows)
    figure, panels = _panels(groups, 2.6)
    for axes, own in zip(panels, groups.values(), strict=True):
        views = [row["views"] for row in own]
        axes.plot(views, np.array([row["length"] for row in own], float), "o-")
        axes.set(xlabel="Views", ylabel="Mean length", xticks=sorted(set(views)))
        _from_zero(axes)
    return figure


def organ_differences(rows: Rows) -> Figure:
    groups = _by_metric(rows)
    figure, panels = _panels(groups, 2.8)
    for axes, own in zip(panels, groups.values(), strict=True):
        labels = [f"{literal(r['organ'].split(':')[0])}, {r['end']}\np = {r['p']:.1g}" for r in own]
        colours = ["#0072b2" if row["end"] == "lower" else "#e69f00" for row in own]
        axes.barh(labels, [row["difference"] for row in own], color=colours)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.tick_params(labelsize=7)
    figure.supxlabel("Metric-guided less pixel-wise volume (cc)", fontsize=10)
    return figure


def bound_slices(found: Validation) -> Figure | None:
    """Of the patient with the longest interval."""
    compared = [metric for metric, trials in found.trials.items() if SORTED in trials]
    if found.baseline is None or not compared:
        return None
    metric = PAPERS_METRIC if PAPERS_METRIC in compared else compared[0]
    trial = found.trials[metric][MAIN]
    numbers, index = retrieved(trial), int(trial.lengths.argmax())
    patient = found.patients[metric][index]
    if numbers is None or not all(metric in own for own in found.baseline.values[patient].values()):
        return None
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    ends = f"{trial.lower[index]:.4g} to {trial.upper[index]:.4g}"
    title = f"{found.tested.labels[patient].code}, {metric}: {ends}"
    figure.suptitle(literal(f"{title}, truth {trial.cases.truths[index]:.4g}"))
    kinds = {
        "Metric-guided": (found.tested.folders[patient], numbers[:, index].tolist()),
        "Pixel-wise (no guarantee)": (found.baseline.folders[patient], PIXEL_WISE.values()),
    }
    at_mm = middle_mm(_contours(found, found.tested.folders[patient], 1))[AXIAL]
    for row, (kind, (folder, own)) in zip(figure.subplots(2, 3), kinds.items(), strict=True):
        images = [read_image(folder.image(number)).volume for number in own]
        for axes, end, image, number in zip(row, PIXEL_WISE, images, own, strict=False):
            draw_slice(axes, image, _contours(found, folder, number), AXIAL, at_mm)
            record = folder.record(number)
            title = f"{kind}, {end}: {record.values[metric]:.4g}" if record else kind
            axes.set_title(title, fontsize=10)
        draw_difference(row[2], images[1], images[0], AXIAL, at_mm)
        row[2].set_title("Upper less lower", fontsize=10)
    return figure


def _contours(found: Validation, folder: SampleFolder, key: ImageKey) -> dict[str, Volume]:
    """The organs. A study keeps its samples' images, and seldom their contours."""
    if folder.shares(key).is_file():
        return {n: own for n, own in read_shares(folder.shares(key)).items() if not planned_name(n)}
    from ConformalBoundsLib.workflow.pipeline.contour_and_plan import segment

    image, protocol = (
        read_image(folder.image(key)).volume,
        found.tested.calibration.protocol_for_images(),
    )
    own = segment(image, protocol, "cpu", is_scan=True)
    return {name: Volume(shares, own.grid) for name, shares in own.fractions.items()}
