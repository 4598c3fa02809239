import numpy as np
import pytest

from ConformalBoundsLib.dose.source import Thorax
from ConformalBoundsLib.errors import AnatomyError
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.workflow.pipeline.checks.orientation import check_orientation


def test_a_thorax_that_is_turned_over_is_refused_by_its_spine(phantom):
    def flipped(*axes):
        shares = (phantom.labels[name] for name in ("Body", "Lung_R", "Lung_L", "Heart"))
        parts = (np.flip(own, axes).astype("f") for own in (phantom.ct.values, *shares))
        return Thorax(phantom.ct.grid, *parts, FieldOfView())

    check_orientation(flipped(), with_heart=True)
    with pytest.raises(AnatomyError, match="spine lies in front"):
        check_orientation(flipped(0, 1), with_heart=True)
