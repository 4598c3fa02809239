"""What is meant for sharing holds no names, IDs or reasons."""

import json
import re

import pytest

from Testing.support import ROOT, contents, members, run


@pytest.fixture
def table(tmp_path):
    rows = [
        f"Family{n},{sample},{7654300 + n},{f'0{n}.03.1961' * (sample == 1)},{n + miss},0,{n}"
        for n in range(1, 10)
        for sample, miss in (("truth", 0.5), (1, 0), (2, 0.25))
    ]
    header = "patient,sample,MRN,Birth date,score,Heart:V40Gy[%],grade"
    (tmp_path / "cohort.csv").write_text("\n".join([header, *rows]))
    return tmp_path / "cohort.csv"


@pytest.mark.parametrize(
    ("named", "metrics"),
    [((), ["score", "Heart:V40Gy[%]"]), (("--metric", "Grade"), ["grade"])],
)
def test_a_column_that_describes_the_patient_is_no_metric(table, tmp_path, named, metrics):
    assert run("calibrate", table, "--out", tmp_path / "c.json", *named)["metrics"] == metrics
    text = (tmp_path / "c.json").read_text()
    assert list(json.loads(text)["patients"][0]["truth"]) == metrics
    assert not re.search(r"MRN|Birth|765430\d|Family", text)


def test_the_validation_of_a_table_names_nobody(table, tmp_path):
    rows = [f"Family{n},Given{n},{7654300 + n},room {n}x,{'fm'[n % 2]}" for n in range(1, 10)]
    (tmp_path / "who.csv").write_text("\n".join(["patient,First name,MRN,Note,Sex", *rows]))
    found = run("validate", table, "--attributes", tmp_path / "who.csv", "--out", tmp_path / "out")
    assert {row["attribute"] for row in found["subgroups"]} == {"Sex"}
    assert found["codes"]["Family3"] == "#3"
    for content in contents(tmp_path / "out").values():
        assert not re.search(rb"Family\d|Given\d|765430\d|room \dx", content)


def test_a_studys_shared_files_have_codes_whose_key_is_in_its_record(
    copy_of_clinic, tmp_path, in_process
):
    at = copy_of_clinic
    run("preview", at.cohort, "--out", at.study, "--exclude", "Name2", "Her pacemaker shades it")
    run("commission", at.cohort, "--out", at.study)
    (tmp_path / "who.csv").write_text("patient,Sex\nName0,f\nName1,f\nName3,m")
    attributes = "--attributes", tmp_path / "who.csv"
    found = run("validate", at.study, "--out", tmp_path / "out", "--alpha", 0.5, *attributes)
    assert {row["value"]: row["patients"] for row in found["subgroups"]} == {"f": 2, "m": 1}
    shared = [(at.study / name).read_bytes() for name in ("log.txt", "metrics.csv")]
    for content in (*shared, *contents(tmp_path / "out").values()):
        assert not re.search(rb"\bName\d\b|pacemaker", content)
    codes = {member["name"]: member["code"] for member in members(at.study)}
    assert codes["Name2"].encode() in shared[0] and codes["Name0"].encode() in shared[1]
    assert run("calibrate", at.study, "--out", at.calibration, "--hold-out", codes["Name0"])


def test_no_text_tells_users_to_install_a_package_that_is_not_ours():
    texts = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("ConformalBoundsLib/**/*.py")]
    pattern = re.compile(r"install\s+[`'\"]?conformal-bounds")
    assert [path.name for path in texts if pattern.search(path.read_text(encoding="utf-8"))] == []
