import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

from ConformalBoundsLib.formats.roles import Role
from ConformalBoundsLib.workflow.folders.study import load_study, save_study
from ConformalBoundsLib.workflow.protocol.settings import revised
from Testing.support import refusal, run, voxels

LUNG = "Lung_R:Volume[cc]"
pytestmark = pytest.mark.usefixtures("in_process")


def table(path, errors, prefix="P", other=0.0):
    """Two equal samples for each patient, each this far above their truth."""
    rows = ["patient,sample,Lung_R:Volume[cc],Heart:Max[Gy]"]
    for n, error in enumerate(errors):
        truth = 1000 + 100 * n + len(prefix)
        rows.append(f"{prefix}{n},truth,{truth},3")
        rows += [f"{prefix}{n},{sample},{truth + error},{3 + other * n}" for sample in (1, 2)]
    path.write_text("\n".join(rows))
    return path


def test_leaving_one_out_gives_what_the_ranks_say(tmp_path):
    found = run("validate", table(tmp_path / "t.csv", range(1, 11)), "--out", tmp_path / "out")
    own = found["metrics"][LUNG]
    # Nine patients get the margin 10. The worst gets 9, and is missed.
    assert (own["symmetric"]["coverage"], own["symmetric"]["outlier_share"]) == (0.9, 0)
    assert own["symmetric"]["length"] == pytest.approx((9 * 20 + 18) / 10)
    assert (own["uncalibrated"]["coverage"], own["asymmetric"]["length"]) == (0, None)
    assert found["bias"][0]["bias"] == 5.5 and "shows little" in found["notes"][0]


def test_a_held_out_test_passes_like_patients_and_fails_shifted_ones(tmp_path):
    cohort = table(tmp_path / "cohort.csv", np.linspace(-20, 20, 39))
    for shift, fails in ((0, False), (15, True)):
        test = table(tmp_path / "test.csv", np.linspace(-20, 20, 60) + shift, "new")
        found = run("validate", cohort, "--test", test, "--out", tmp_path / f"out {shift}")
        assert (found["evidence"], found["held_out"][0]["too_few"]) == ("held-out", fails)


def test_subgroups_come_from_a_table_as_people_save_it_and_names_stay_out(tmp_path):
    cohort = table(tmp_path / "t.csv", range(1, 11), "=<b>")
    lines = [f"=<b>{n};{'fF'[n % 2] if n < 8 else 'M'};{40 + n},5" for n in range(10)]
    (tmp_path / "who.csv").write_text("\n".join(["Our patients", "Patient;Sex;Age", *lines]))
    found = run("validate", cohort, "--attributes", tmp_path / "who.csv", "--out", tmp_path / "out")
    groups = {
        r["value"]: (r["patients"], r["coverage"])
        for r in found["subgroups"]
        if r["metric"] == LUNG
    }
    assert groups == {"f": (8, 1), "M": (2, 0.5), "up to 45": (5, 1), "above 45": (5, 0.8)}
    assert "<b>" not in (tmp_path / "out/report.html").read_text()
    with (tmp_path / "out/intervals.csv").open() as file:
        assert next(csv.DictReader(file))["patient"] == found["codes"]["=<b>0"] == "#1"


def test_a_study_gets_the_pixel_wise_baseline_and_the_papers_figures(clinic, tmp_path):
    found = run("validate", clinic.study, "--out", tmp_path, "--alpha", 0.25)
    own = found["metrics"][LUNG]
    # Brighter voxels make a smaller lung, so the ends are in the wrong order, as in the paper.
    assert own["pixel-wise"]["length"] == own["pixel-wise"]["coverage"] == 0
    assert own["pixel-wise-sorted"]["length"] > 0
    folder = next((clinic.study / "patients").iterdir())
    samples = [voxels(folder / f"sample-0{n}.nrrd") for n in (1, 2, 3)]
    upper = voxels(tmp_path / "pixel-wise" / folder.name / "pixel-wise-upper.nrrd")
    np.testing.assert_allclose(upper, np.quantile(samples, 0.875, axis=0), atol=0.501)
    assert (tmp_path / "report.html").read_text().count("<img") == 3


def test_pixel_wise_volumes_are_exported_with_their_label(clinic, tmp_path):
    run("export", clinic.result, "--out", tmp_path, "--format", "nrrd", "--pixel-wise")
    assert "NO GUARANTEE" in (tmp_path / "pixel-wise-lower/README.txt").read_text()
    lower, upper = (voxels(tmp_path / f"pixel-wise-{end}/image.nrrd") for end in ("lower", "upper"))
    assert (lower <= upper).all() and (lower < upper).any()


def test_a_joint_calibration_scales_the_largest_score_for_each_metric(tmp_path):
    cohort, out = table(tmp_path / "t.csv", range(1, 10), other=0.05), tmp_path / "c.json"
    case = table(tmp_path / "case.csv", [0], "case")
    run("calibrate", cohort, "--out", out, "--joint")
    found = run("bound", out, case)
    # The largest scaled score is the heart's, 0.4 Gy over 0.5 Gy, and the lung's scale is 50 cc.
    assert [m["upper"] - m["lower"] for m in found["metrics"].values()] == pytest.approx([80, 0.8])
    assert found["joint_inliers"] == [1, 2]
    assert "shifted" in refusal("bound", out, case, "--method", "shifted")

    (tmp_path / "p.toml").write_text('[scales]\n"lung_r:volume[cc]" = 5')
    run(
        "calibrate", cohort, "--out", out, "--joint", "--replace", "--protocol", tmp_path / "p.toml"
    )
    lengths = [m["upper"] - m["lower"] for m in run("bound", out, case)["metrics"].values()]
    assert lengths == pytest.approx([18, 1.8])


def test_a_confidence_that_needs_more_patients_gives_unbounded_intervals(tmp_path):
    cohort, out = table(tmp_path / "t.csv", range(1, 20)), tmp_path / "c.json"
    assert run("calibrate", cohort, "--out", out, "--confidence", 0.9)["patients_needed"] == 22
    found = run("bound", out, table(tmp_path / "case.csv", [0], "case"))["metrics"][LUNG]
    assert (found["status"], found["patients_needed"]) == ("unbounded", 22)
    assert "0.9 for 90%" in refusal(
        "calibrate", cohort, "--out", tmp_path / "d.json", "--confidence", 90
    )


def test_a_metric_that_only_one_patients_scan_shows_is_unbounded(tmp_path):
    lines = [
        f"{p},{s},{500 + 7 * p + n * p},{2000 + n if p == 1 else 'not imaged'}"
        for p in range(1, 5)
        for n, s in enumerate(["truth", 1, 2])
    ]
    table = tmp_path / "t.csv"
    table.write_text("\n".join(["patient,sample,Heart:Volume[cc],Lung_R:Volume[cc]", *lines]))
    found = run("validate", table, "--out", tmp_path / "v", "--alpha", 0.4)["metrics"]
    assert found["Lung_R:Volume[cc]"]["symmetric"]["length"] is None
    assert found["Heart:Volume[cc]"]["symmetric"]["length"] > 0


def test_spread_is_set_against_error_for_all_and_for_each_half(tmp_path):
    lines = ["patient,sample,Lung_R:Volume[cc]"]
    for n, size in enumerate([1] * 6 + [7] * 6):  # a standard deviation of `size`, twice that off
        truth = 1000 + 100 * n
        lines += [f"P{n},truth,{truth}", *(f"P{n},{k},{truth + k * size}" for k in (1, 2, 3))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    found = run("validate", tmp_path / "t.csv", "--out", tmp_path / "out")
    (spread,) = found["spread"]
    assert [spread[key] for key in ("spread", "error", "ratio", "band_holds_truth")] == [
        5,
        10,
        0.5,
        0,
    ]
    easier, harder = found["halves"]
    assert (easier["error"], harder["error"], harder["patients"]) == (2, 14, 6)
    assert harder["length"] - easier["length"] == pytest.approx(2 * 0.9 * (7 - 1))


def test_the_fewest_views_are_those_whose_margin_clears_the_limit(clinic, tmp_path):
    """Heart maxima are 1 to 4 Gy. Samples that are e too high give a margin of e, so an interval
    runs from the truth to 2e above it."""
    for views, error_gy in ((25, 2.5), (50, 0.7), (100, 0.1)):
        study = load_study(shutil.copytree(clinic.study, tmp_path / str(views)))
        save_study(replace(study, protocol=revised(study.protocol, {"scan": {"views": views}})))
        for truth, member in enumerate(study.members, start=1):
            folder = study.samples(member.digest)
            for key in (Role.TRUTH, 1, 2, 3):
                record, value = folder.record(key), truth + error_gy * (key != Role.TRUTH)
                values = record.values | {"Heart:Max[Gy]": value}
                folder.save_record(key, replace(record, values=values))
        for image in study.folder.glob("patients/*/sample-0?.nrrd"):
            image.unlink()  # so that no time goes on the pixel-wise baseline
    others = ("--compare", tmp_path / "25", "--compare", tmp_path / "100")
    found = run("validate", tmp_path / "50", *others, "--alpha", 0.25, "--out", tmp_path / "out")
    rows = [row for row in found["views_needed"] if row["limit"] == "Heart:Max[Gy]<5"]
    assert [(row["views"], row["enough_for"]) for row in rows] == [(25, 0), (50, 3), (100, 4)]
    with (tmp_path / "out/fewest_views.csv").open() as file:
        each = {
            r["patient"]: r["fewest_views"] for r in csv.DictReader(file) if "Max" in r["limit"]
        }
    assert [each[member.code] for member in study.members] == ["50", "50", "50", "100"]
