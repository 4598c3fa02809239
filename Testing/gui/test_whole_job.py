import shutil
import subprocess
import tarfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from Testing.gui.steps import (
    HEART,
    LUNG,
    apply,
    choose_metric,
    finish,
)
from Testing.support import SMALL_PROTOCOL, refusal, run

CHECKED = [LUNG, HEART, "Heart:Mean[Gy]", "Lung_R:Mean[Gy]"]


def tool(*arguments):
    done = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, errors="replace", check=False
    )
    return done.returncode, done.stdout + done.stderr


def test_real_dicom_goes_through_the_panel_and_comes_back_out(
    data, dicom_tools, host, panel, tmp_path, in_process
):
    (tmp_path / "cohort").mkdir()
    for path in sorted((data / "thorax").iterdir())[:4]:
        shutil.copy(path, tmp_path / "cohort")
    (tmp_path / "p.toml").write_text(SMALL_PROTOCOL.replace("8", "6").replace("3", "2"))
    summary = run(
        "commission",
        tmp_path / "cohort",
        "--out",
        tmp_path / "study",
        "--protocol",
        tmp_path / "p.toml",
        "--metric",
        CHECKED[-1],
    )
    assert (summary["patients"], summary["excluded"]) == (4, [])
    run("calibrate", tmp_path / "study", "--out", tmp_path / "c.json", "--alpha", 0.2)
    with tarfile.open(data / "rt/LUNG1-002/CT.tar.xz") as archive:
        archive.extractall(tmp_path / "ct", filter="data")
    first = next((tmp_path / "ct").rglob("*.dcm"))
    source, ui, host.folder_to_choose = pydicom.dcmread(first), panel.ui, tmp_path / "für den Arzt"

    apply(panel, host.load_volume(first.parent), tmp_path / "c.json")
    finish(host, panel)
    assert source.PatientID in ui.patientLabel.text
    result = panel.logic.nodes.result
    for name in (LUNG, HEART):
        metric = result.answer().metrics[name]
        assert (metric.interval.lower, metric.interval.upper) == pytest.approx(
            [metric.truth] * 2, rel=0.2
        )
    ui.coverageSpinBox.value, ui.reviewerEdit.text = 75, "<b>Reviewer"
    choose_metric(panel, "Heart:Mean[Gy]")
    ui.acceptButton.click()
    ui.exportButton.click()  # and one more click chooses the folder
    finish(host, panel)
    (out,) = host.folder_to_choose.iterdir()
    assert str(out) in ui.noticeLabel.text
    tree = host.scene.GetSubjectHierarchyNode()
    study = tree.GetItemParent(panel.logic.nodes.root)
    assert tree.GetItemUID(study, "DICOM") == source.StudyInstanceUID
    assert tree.GetItemUID(tree.GetItemParent(study), "DICOM") == source.PatientID

    folder, number = (
        out / "upper-bound",
        result.answer(0.25).metrics["Heart:Mean[Gy]"].retrieval.upper_sample,
    )
    header = pydicom.dcmread(folder / "CT-001.dcm")
    assert header.SeriesDescription == "NOT FOR PLANNING Heart:Mean[Gy] upper bound alpha=0.25"
    assert (
        header.ImageType[:2] == ["DERIVED", "SECONDARY"]
        and header.SeriesInstanceUID != source.SeriesInstanceUID
    )
    for keyword in ("PatientID", "PatientName", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert header[keyword].value == source[keyword].value
    back, sample = (
        sitk.ReadImage(sorted(map(str, folder.glob("CT-*")))),
        sitk.ReadImage(str(result.samples.image(number))),
    )
    np.testing.assert_allclose(sitk.GetArrayFromImage(back), sitk.GetArrayFromImage(sample), atol=1)
    for corner in ((0, 0, 0), sample.GetSize()):
        assert back.TransformIndexToPhysicalPoint(corner) == pytest.approx(
            sample.TransformIndexToPhysicalPoint(corner), abs=0.01
        )
    measured = run(
        "measure",
        "--structures",
        folder / "RTSTRUCT.dcm",
        "--dose",
        folder / "RTDOSE.dcm",
        "--metric",
        *CHECKED,
    )
    assert measured["metrics"] == pytest.approx(
        {name: result.case.values[name][number] for name in CHECKED}, rel=0.02
    )

    for path in out.rglob("*.dcm"):
        assert [
            line for line in tool("dciodvfy", path)[1].splitlines() if line.startswith("Error")
        ] == []
    converted = (
        "--output-img",
        tmp_path / "i.nrrd",
        "--output-dose-img",
        tmp_path / "d.nrrd",
        "--output-prefix",
        tmp_path / "masks",
    )
    assert tool("plastimatch", "convert", "--input", folder, *converted)[0] == 0
    heart = sitk.ReadImage(str(tmp_path / "masks/Heart.mha"))
    heart_cc = sitk.GetArrayFromImage(heart).sum() * np.prod(heart.GetSpacing()) / 1000
    assert heart_cc == pytest.approx(result.case.values[HEART][number], rel=0.03)
    assert 50 < sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / "d.nrrd"))).max() < 70
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / "i.nrrd"))).clip(min=-1024),
        sitk.GetArrayFromImage(sample),
    )

    page = (out / "report.html").read_text(encoding="utf-8")
    assert (
        "accepted by &lt;b&gt;Reviewer" in page
        and "Beams: unreviewed" in page
        and "differs from the commissioned" in page
    )
    assert "not a full CT" in refusal("bound", tmp_path / "c.json", folder, "--side", "right")
