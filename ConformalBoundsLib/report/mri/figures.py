"""Pictures of MRI reconstructions, their uncertainty, and the risk over splits."""

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from ConformalBoundsLib.mri.quality import blurred_residual
from ConformalBoundsLib.report.mri.wording import headline
from ConformalBoundsLib.report.slices import literal
from ConformalBoundsLib.volume import Array
from ConformalBoundsLib.workflow.mri.result import MriResult
from ConformalBoundsLib.workflow.mri.validate import MriValidation, Splits


def _sides(is_oriented: bool, axes: ArrayLike) -> str:
    """The patient's directions at the left and the right of a picture, if they are known."""
    across = np.asarray(axes)[:, 0]
    nearest = int(np.abs(across).argmax())
    return ("RL", "AP", "IS")[nearest][:: int(np.sign(across[nearest]))] * is_oriented


def _panels(
    figure: Figure | SubFigure, images: dict[str, Array], errors: dict[str, Array], sides: str
) -> None:
    """The middle slices in a row. Below them is a zoom on where the first error is largest."""
    planes = {name: v[..., v.shape[2] // 2].T for name, v in (images | errors).items()}
    first, error = planes[next(iter(images))], planes[next(iter(errors))]
    side = min(first.shape) // 3
    worst = np.array(np.unravel_index(error.argmax(), error.shape))
    top, left = np.clip(worst - side // 2, 0, np.subtract(error.shape, side)).tolist()
    tops = float(np.quantile(first, 0.995)), float(np.quantile(error, 0.995))
    columns = figure.subplots(2, len(planes), height_ratios=(1.3, 1)).T
    for column, (name, plane) in zip(columns, planes.items(), strict=True):
        colours = "inferno" if name in errors else "gray"
        zoom = plane[top : top + side, left : left + side]
        for axes, part in zip(column, (plane, zoom), strict=True):
            drawn = axes.imshow(part, cmap=colours, vmin=0, vmax=tops[name in errors])
            axes.set_axis_off()
        frame = Rectangle((left - 0.5, top - 0.5), side, side, fill=False, color="#56b4e9")
        column[0].add_patch(frame)
        column[0].set_title(name, fontsize=10)
        for x, letter in zip((0.01, 0.94), sides, strict=False):
            column[0].text(x, 0.02, letter, color="white", transform=column[0].transAxes)
    figure.colorbar(drawn, ax=figure.axes, shrink=0.6, label="Error, in the image's units")


def result_figure(result: MriResult) -> Figure:
    figure, volumes = Figure(figsize=(13, 7), layout="constrained"), result.volumes()
    warning = " NO GUARANTEE" if result.caveats else ""
    figure.suptitle(literal(f"{result.case.name}. {headline(result)}{warning}"))
    images = {n.capitalize(): volumes[n].values for n in ("reconstruction", "lower", "upper")}
    errors = {"Half the interval": volumes["uncertainty"].values}
    _panels(figure, images, errors, _sides(result.case.is_oriented, result.case.axes))
    return figure


def examples_figure(found: MriValidation) -> Figure:
    figure = Figure(figsize=(13, 6 * len(found.examples)), layout="constrained")
    parts = figure.subfigures(len(found.examples), squeeze=False).flat
    for part, one in zip(parts, found.examples, strict=True):
        image = one.estimate.image.values
        images = {
            "Reference": one.reference,
            "Zero-filled": one.estimate.zero_filled.values,
            "Reconstruction": image,
        }
        errors = {
            "Predicted error": one.error,
            "Blurred residual": blurred_residual(image, one.reference),
        }
        _panels(part, images, errors, _sides(one.subject.is_oriented, one.subject.axes))
    return figure


def risks_figure(splits: list[Splits]) -> Figure:
    figure = Figure(figsize=(2.5 * len(splits), 6), layout="constrained")
    for axes, own in zip(figure.subplots(2, len(splits) // 2).flat, splits, strict=True):
        rate = own.as_json()["violation_rate"]
        axes.hist(own.risks, 40, color="#0072b2")
        axes.axvline(own.gamma, color="#d55e00")
        unit = "Subjects" if own.unit == "subject" else "Slices (no guarantee for patients)"
        outcome = "too few" if rate is None else f"{rate:.1%} violate"
        axes.set(xlabel="Risk of the rest", ylabel="Splits")
        axes.set_title(f"{unit}, γ = {own.gamma:g}: {outcome}", fontsize=10)
    return figure
