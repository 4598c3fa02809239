import numpy as np
import pytest

from ConformalBoundsLib.mri.scanner.fourier import root_sum_of_squares
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.simulation.examples import simulated_example
from ConformalBoundsLib.mri.simulation.lesions import LESIONS, with_lesions
from ConformalBoundsLib.workflow.mri.calibration import RiskSettings
from ConformalBoundsLib.workflow.mri.forecast import with_more_subjects
from ConformalBoundsLib.workflow.mri.lesions import Trial, lesion_rows
from Testing.mri.scans import scanned


def test_each_training_slice_has_a_scan_of_its_own():
    image = head(0).values[..., 1].T
    scans = [simulated_example(image, 256, np.random.default_rng(seed))[0] for seed in range(60)]
    assert {1, 8, 32} <= {len(one) for one in scans} and len({one.shape[1:] for one in scans}) > 5
    assert all(np.isfinite(one).all() and one.dtype == np.complex64 for one in scans)
    assert any(one[..., 0].any() != one[..., -1].any() for one in scans)  # partial Fourier


@pytest.mark.parametrize("is_measured", [False, True])
def test_lesions_have_their_size_and_contrast_and_leave_the_rest_alone(is_measured):
    subject = Subject.of_image(head(0, (96, 112, 1)))
    before = subject.data[0]
    if is_measured:
        subject = Subject(scanned(before, mixing=1e-3).kspace[None], subject.grid)
    changed, labels = with_lesions(subject, np.random.default_rng(0))
    after, labels = (
        root_sum_of_squares(changed.data[0]) if is_measured else changed.data[0],
        labels.T[0],
    )
    np.testing.assert_allclose(after[labels == 0], before[labels == 0], atol=0.01)
    for number, (diameter, contrast) in enumerate(LESIONS, 1):
        inside = labels == number
        assert inside.sum() == pytest.approx(np.pi * diameter**2 / 4, abs=2)
        np.testing.assert_allclose(after[inside] / before[inside], 1 + contrast, atol=0.01)


def test_a_lesions_pixels_are_covered_where_their_error_is_within_lambda():
    trials = [Trial(LESIONS[0], np.array(ratios), 1) for ratios in ([1, 3], [3, 4])]
    (row,) = lesion_rows(trials, 2)
    assert (row["lesions"], row["pixels_covered"], row["wholly_missed"]) == (2, 0.25, 0.5)


def test_more_subjects_spend_the_risk_as_the_formula_says():
    """With equal losses L and full bets, the capital (1 + γ − L)ⁿ must pass 1/δ."""
    lambdas = np.linspace(2, 8, 2000)
    curves = np.tile(np.exp(-lambdas), (60, 1))
    first = with_more_subjects(curves, lambdas, RiskSettings(), 60, 4.5)[0]
    risk = 1.05 - 10 ** (1 / 120)
    assert first["subjects"] == 120 and first["risk"] == pytest.approx(risk, abs=2e-3)
    assert first["shorter_by"] == pytest.approx(1 + np.log(risk) / 4.5, abs=0.015)
