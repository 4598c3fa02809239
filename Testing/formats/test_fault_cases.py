"""The small inputs, made after public bug reports, whose right values are known."""

import json

import pytest

from Testing.support import DATA, refusal, run

LIST = DATA / "faults/cases.json"
CASES = json.loads(LIST.read_bytes()) if LIST.is_file() else {"none at hand": {}}


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_right_value_or_its_named_refusal(data, monkeypatch, name):
    monkeypatch.chdir(data / "faults" / name)
    case = CASES[name]
    if "right" in case:
        assert run(*case["arguments"])["metrics"] == pytest.approx(case["right"], rel=0.02)
    else:
        assert case["refusal_names"] in refusal(*case["arguments"]).lower()
