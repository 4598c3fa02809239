"""A metric's value, from an image and its structures."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ConformalBoundsLib.errors import AnatomyError, UserError
from ConformalBoundsLib.metrics.names import Metric, same_name
from ConformalBoundsLib.volume import AIR_HU, Volume


@dataclass(frozen=True, eq=False)
class Findings:
    """What metrics are taken from. A structure holds the share of each voxel that lies in it."""

    structures: Mapping[str, Volume]
    image: Volume


def measure(metric: Metric, findings: Findings) -> float:
    name = same_name(metric.structure, findings.structures)
    if name is None:
        known = ", ".join(findings.structures)
        raise UserError(f"There is no structure named {metric.structure}. There are: {known}.")
    structure = findings.structures[name]
    volume_cc = float(structure.values.sum(dtype=float)) * structure.grid.voxel_cc
    if not volume_cc > 0:
        raise AnatomyError(f"{name} is empty, so {metric} has no value. Check the contours.")
    if metric.quantity == "Volume":
        return volume_cc
    hu = findings.image.resampled(structure.grid, outside=AIR_HU).values
    return float(np.average(hu.astype(float), weights=structure.values))
