"""What a plan's files state and the dose leaves out must not end in a wrong verdict."""

import numpy as np
import pydicom
import pytest

from ConformalBoundsLib.conformal.intervals import Interval
from ConformalBoundsLib.workflow.calibration.own_plan import OwnPlan
from ConformalBoundsLib.workflow.protocol.limits import Limit
from Testing.plan_files import open_beam, pelvis, write_pelvis, write_plan, write_registration
from Testing.rt_files import FRAME, _item, box, write_rtstruct
from Testing.support import refusal, run

PTV, EQD2 = "PTV:Mean[Gy]", "PTV:Mean[EQD2Gy(3)]"
KNOWN_MACHINE = '[dose.linac]\noutput = { "6" = 1.0 }\n'
LEVELS = np.arange(-78, 79, 4)
WATER_PER_CM = -np.log(0.67) / 10  # from a typical TPR 20/10 at 6 MV


@pytest.fixture
def patient(tmp_path):
    return write_pelvis(tmp_path, 9, [open_beam(180)])


def command(patient, *more, protocol=KNOWN_MACHINE):
    (patient / "protocol.toml").write_text(protocol)
    files = "--plan", patient / "RP.dcm", "--structures", patient / "RS.dcm"
    options = "--protocol", patient / "protocol.toml", "--metric", PTV
    return "measure", patient / "ct.nrrd", *files, *options, *more


def add_structures(patient, **added):
    """Each has its outlines, its interpreted type, and perhaps a density."""
    outlines = pelvis(9)[1] | {name: own[0] for name, own in added.items()}
    observations = []
    for name, (_, kind, density) in added.items():
        stated = _item(ROIPhysicalProperty="REL_ELEC_DENSITY", ROIPhysicalPropertyValue=density)
        observations.append(
            _item(
                ReferencedROINumber=3 + list(outlines).index(name),
                RTROIInterpretedType=kind,
                ROIPhysicalPropertiesSequence=[] if density is None else [stated],
            )
        )
    write_rtstruct(patient / "RS.dcm", outlines, RTROIObservationsSequence=observations)


def is_unsure(found, relation, factor):
    value = found["metrics"][PTV]
    limits = (Limit(relation, factor * value),)
    return OwnPlan(**found["own_plan"]).could_change(PTV, Interval(value, value), limits)


def slab(near_mm, far_mm):
    return box((-100, 100), (near_mm, far_mm), LEVELS)


@pytest.mark.parametrize(
    ("added", "water_cm"),
    [
        (  # a hollow couch that lies beyond the image
            {"Shell": (slab(170, 250), "SUPPORT", 1), "Core": (slab(190, 230), "SUPPORT", 0)},
            4,
        ),
        ({"Bolus": (slab(125, 165), "BOLUS", None)}, 4),
        ({"Contrast": (slab(40, 80), "ORGAN", 0)}, -4),
    ],
)
def test_a_verdict_allows_for_stated_densities(patient, added, water_cm):
    relation, near, far = (">", 0.88, 0.7) if water_cm > 0 else ("<", 1.12, 1.3)
    before = run(*command(patient))
    assert not is_unsure(before, relation, near)
    add_structures(patient, **added)
    found = run(*command(patient))
    assert is_unsure(found, relation, near) and not is_unsure(found, relation, far)
    assert found["metrics"] == before["metrics"]
    ratio = found["own_plan"]["with_densities"][PTV] / found["metrics"][PTV]
    assert ratio == pytest.approx(np.exp(-WATER_PER_CM * water_cm), abs=0.03)
    assert any(all(name in note for name in added) for note in found["notes"])


def test_a_density_that_cannot_be_placed_leaves_no_verdict(patient):
    add_structures(
        patient, Couch=([[(0, 170, 0), (90, 170, 9), (90, 200, 0), (0, 200, 30)]], "", 1)
    )
    assert is_unsure(run(*command(patient)), "<", 10)


def test_a_dynamic_wedge_of_an_unknown_maker_may_keep_the_open_fields_dose(patient):
    opened = run(*command(patient))["metrics"][PTV]
    wedge = _item(WedgeType="DYNAMIC", WedgeAngle=60, WedgeOrientation=0, WedgeID="60")
    write_plan(patient / "RP.dcm", [open_beam(180, WedgeSequence=[wedge])], 90, 20)
    found = run(*command(patient))
    assert is_unsure(found, "<", opened / found["metrics"][PTV])


def test_the_plans_own_fractions_count_before_the_protocols(patient):
    alone = run(*command(patient, EQD2))["metrics"]
    protocol = "[dose]\ngiven_fractions = 39\n"
    assert run(*command(patient, EQD2, protocol=protocol))["metrics"] == alone
    assert alone[EQD2] == pytest.approx(alone[PTV] * (alone[PTV] / 20 + 3) / 5, rel=0.01)


def test_two_fraction_groups_do_not_say_how_many_sessions_there_are(patient):
    plan = pydicom.dcmread(patient / "RP.dcm")
    plan.FractionGroupSequence.append(plan.FractionGroupSequence[0])
    plan.save_as(patient / "RP.dcm")
    assert "given_fractions" in refusal(*command(patient, EQD2))


def test_a_prescription_that_the_plan_contradicts_is_doubted_where_it_is_used(patient):
    protocol = "[dose]\ngiven_prescription_gy = 45\n"
    assert run(*command(patient, protocol=protocol))["doubts"] == []
    (doubt,) = run(*command(patient, "PTV:D95%[%]", protocol=protocol))["doubts"]
    assert "60 Gy" in doubt and "45 Gy" in doubt


def test_a_registration_that_cannot_be_applied_is_refused(patient):
    shift = np.eye(4)
    shift[0, 3] = 10
    registration = write_registration(patient / "RE.dcm", FRAME, "1.9", shift)
    assert "cannot be applied" in refusal(*command(patient, "--registration", registration))
