"""A picture of the samples nearest a metric's bounds, with their contours."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ConformalBoundsLib.anatomy.structures import BODY, COLOURS, HEART, LUNG_L, LUNG_R
from ConformalBoundsLib.formats.doses import read_dose
from ConformalBoundsLib.formats.files import atomically
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.formats.segmentations import read_segmentation
from ConformalBoundsLib.report.wording import (
    ENDS,
    headline,
    nearest_sample,
    nearest_text,
    statements,
)
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.result import Result

DRAWN = (BODY, LUNG_R, LUNG_L, HEART)
ISODOSES_GY = {5: "#9999ff", 20: "#ffffff", 45: "#ff44ff", 55: "#ff0000"}
CORONAL, AXIAL = 1, 2


def draw_slice(
    axes: Axes,
    image: Volume,
    structures: dict[str, Volume],
    normal: int,
    at_mm: float,
    dose_gy: Volume | None = None,
) -> None:
    """An axial or coronal slice as radiologists view it: the patient's right on the left."""
    upward = CORONAL + AXIAL - normal

    def plane(volume: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        index = int(np.abs(volume.grid.centres_mm(normal) - at_mm).argmin())
        return (
            volume.grid.centres_mm(0),
            volume.grid.centres_mm(upward),
            volume.values.take(index, normal).T,
        )

    axes.pcolormesh(*plane(image), cmap="gray", vmin=-1000, vmax=400, shading="gouraud")
    for name in DRAWN:
        if name in structures:
            axes.contour(*plane(structures[name]), [0.5], colors=[COLOURS[name]], linewidths=1)
    if dose_gy is not None:
        if BODY in structures:  # the dose grid reaches a little beyond the skin
            inside = structures[BODY].resampled(dose_gy.grid, outside=0).values > 0.5
            dose_gy = Volume(dose_gy.values * inside, dose_gy.grid)
        axes.contour(
            *plane(dose_gy),
            list(ISODOSES_GY),
            colors=list(ISODOSES_GY.values()),
            linewidths=1,
            linestyles="dashed",
        )
    axes.set(aspect="equal", xticks=[], yticks=[], facecolor="black")
    axes.yaxis.set_inverted(normal == AXIAL)
    axes.text(0.01, 0.5, "R", color="white", transform=axes.transAxes)
    axes.text(0.99, 0.5, "L", color="white", transform=axes.transAxes, ha="right")


def draw_bounds(result: Result, name: str, path: Path, caption: str = "") -> None:
    answer = result.answer()
    metric = answer.metrics[name]
    nearest = {end: n for end in ENDS if (n := nearest_sample(metric, end)) is not None}
    figure = Figure(figsize=(10, 9.5), layout="constrained")
    figure.suptitle(headline(name, metric), fontweight="bold", parse_math=False)
    centre = None
    panels = figure.subplots(2, 2, height_ratios=(3, 4))
    for column, (end, number) in zip(panels.T, nearest.items(), strict=False):
        image = read_image(result.samples.image(number)).volume
        structures = read_segmentation(result.samples.segmentation(number))
        dose = read_dose(result.samples.dose(number)).gy if metric.plan else None
        if centre is None:
            heart = structures[HEART]
            centre = (
                heart.grid.origin_mm
                + np.argwhere(heart.values).mean(axis=0) * heart.grid.spacing_mm
            )
        for axes, normal in zip(column, (AXIAL, CORONAL), strict=True):
            draw_slice(axes, image, structures, normal, centre[normal], dose)
        column[0].set_title(
            f"Sample {number}, {nearest_text(name, metric, end, number)}", fontsize=10
        )
    for axes in panels[:, len(nearest) :].flat:
        axes.set_axis_off()
    keys = [Line2D([], [], color=COLOURS[structure], label=structure) for structure in DRAWN]
    if metric.plan:
        keys += [
            Line2D([], [], color=c, linestyle="dashed", label=f"{gy} Gy")
            for gy, c in ISODOSES_GY.items()
        ]
    figure.legend(handles=keys, loc="outside right center", facecolor="0.75")
    figure.supxlabel(
        textwrap.fill(" ".join([caption, *statements(answer)]).strip(), 140), fontsize=9
    )
    with atomically(path) as partial:
        figure.savefig(partial, dpi=110)
