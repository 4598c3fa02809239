from functools import partial

import numpy as np
import pytest
import torch

from ConformalBoundsLib.anatomy.embedded import network
from ConformalBoundsLib.anatomy.embedded.segmenter import segment
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.workflow.protocol.stages import SEGMENTERS
from Testing.support import RIGHT, SMALL_PROTOCOL, dice, hausdorff_95_mm, members, refusal, run
from Training.heart import fitting, train
from Training.heart.outlines import clinical_label
from Training.heart.variations import varied
from Training.learning import fit

COLLAPSED = "thorax-more/LCTSC-Train-S3-012.nii.gz"


def test_what_is_trained_in_torch_runs_the_same_without_it(monkeypatch):
    patient, rng = train.phantom_patient(0, voxel_mm=6), np.random.default_rng(0)
    model = fit(network.DESIGN, fitting.loss, partial(fitting.pair, patient), steps=2, batch=2)
    weights = {name: own.astype("f") for name, own in model.arrays().items()}
    monkeypatch.setattr(network, "stored_weights", lambda _: weights)
    hu = varied(patient, rng).images[0].astype("f")
    expected = model(torch.from_numpy(network.channels(hu[None])))[0].detach().numpy()
    assert np.abs(network.predict(hu) - expected).max() < 0.01 * np.abs(expected).max()


# LUNG1-002's contour leaves out the roots of the great vessels, and ours ends 15 mm higher there.
@pytest.mark.parametrize(
    ("patient", "most_mm"), [("thorax/LUNG1-002", 15), ("thorax-more/dicompyler-breast", 12)]
)
def test_the_heart_of_an_unseen_patient_is_the_clinicians_with_a_flat_top(data, patient, most_mm):
    ct, expected = read_image(data / f"{patient}.nii.gz").volume, clinical_label(data, patient)
    assert ct.digest() not in SEGMENTERS["embedded"].trained_on
    heart = segment(ct).fractions["Heart"] > 0.5
    assert dice(heart, expected.values > 0) >= 0.88
    assert hausdorff_95_mm(heart, expected.values > 0, ct.grid.spacing_mm) < most_mm
    areas = np.trim_zeros(heart.sum(axis=(0, 1)))
    assert areas[-1] > 0.3 * areas.max()


def test_the_weights_are_small_and_list_the_patients_of_their_script(data):
    paths = (data / f"{name}.nii.gz" for name in (*train.MODEL_LABELLED, *train.CLINICAL))
    assert SEGMENTERS["embedded"].trained_on == {read_image(p).volume.digest() for p in paths}
    assert network.WEIGHTS.stat().st_size < 5e6


def test_a_patient_whom_the_weights_saw_joins_no_cohort(data, clinic, tmp_path, in_process):
    (cohort := tmp_path / "cohort").mkdir()
    (cohort / "Seen.nii.gz").write_bytes((data / COLLAPSED).read_bytes())
    (cohort / "New.nrrd").write_bytes(clinic.case.read_bytes())
    (protocol := tmp_path / "protocol.toml").write_text(SMALL_PROTOCOL)
    run("commission", cohort, "--out", tmp_path / "study", "--protocol", protocol)
    reasons = {member["name"]: member["reason"] for member in members(tmp_path / "study")}
    assert "trained on their CT" in reasons["Seen"] and not reasons["New"]


def test_a_collapsed_lung_costs_only_its_own_metrics(data, clinic):
    answer = run("bound", clinic.calibration, data / COLLAPSED, *RIGHT)
    assert list(answer["refused"]) == ["Lung_L:Volume[cc]"]
    assert {own["status"] for own in answer["metrics"].values()} == {"bounded"}
    assert "trained on this patient" in str(answer)
    clinical_cc = clinical_label(data, COLLAPSED.removesuffix(".nii.gz"), 2).values.sum() * 0.015625
    right = answer["metrics"]["Lung_R:Volume[cc]"]
    assert (right["lower"] + right["upper"]) / 2 == pytest.approx(clinical_cc, rel=0.1)
    assert "collapsed" in refusal("measure", data / COLLAPSED, "--metric", "Lung_L:Volume[cc]")
