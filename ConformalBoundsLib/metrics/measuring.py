"""A metric's value, from an image, its structures and its dose."""

from typing import Protocol

from ConformalBoundsLib.errors import AnatomyError, UserError
from ConformalBoundsLib.metrics.histogram import Histogram
from ConformalBoundsLib.metrics.names import Metric
from ConformalBoundsLib.volume import Volume


class Findings(Protocol):
    """What metrics are taken from, and what a user's function is given.

    Each part is made when it is first asked for, and may have a grid of its own.
    """

    @property
    def image(self) -> Volume:
        """In HU."""

    @property
    def dose_gy(self) -> Volume: ...

    def structure(self, name: str) -> Volume:
        """The share of each voxel that lies in it."""

    def histogram(self, name: str) -> Histogram: ...

    def mean_hu(self, name: str) -> float: ...


def measure(metric: Metric, findings: Findings) -> float:
    if metric.needs_ensemble:
        raise UserError(
            f"{metric} is a distance to the samples' majority-vote contour, "
            "so it needs an ensemble. "
            "Put it in a protocol's metrics for commission and bound."
        )
    structure = findings.structure(metric.structure)
    volume_cc = float(structure.values.sum(dtype=float)) * structure.grid.voxel_cc
    if not volume_cc > 0:
        raise AnatomyError(
            f"{metric.structure} is empty, so {metric} has no value. Check the contours."
        )
    if metric.needs_dose:
        return _of_dose(metric, findings.histogram(metric.structure), volume_cc)
    if metric.quantity == "Volume":
        return volume_cc
    return findings.mean_hu(metric.structure)


def _of_dose(metric: Metric, histogram: Histogram, volume_cc: float) -> float:
    if metric.level is None:
        return {"Mean": histogram.mean_gy, "Max": histogram.max_gy, "Min": histogram.min_gy}[
            metric.quantity
        ]
    whole = {"%": 100, "cc": volume_cc}
    if metric.quantity == "V":
        return histogram.share_receiving(metric.level) * whole[metric.unit]
    if metric.level > whole[metric.level_unit]:
        raise AnatomyError(
            f"{metric.structure} is only {volume_cc:.3g} cc, so {metric} has no value."
        )
    return histogram.dose_to_hottest(metric.level / whole[metric.level_unit])
