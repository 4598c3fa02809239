from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file
from scipy.spatial.transform import Rotation

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.plans.registrations import moved, read_registration
from ConformalBoundsLib.formats.plans.rtplan import read_plan
from ConformalBoundsLib.volume import Grid, Volume
from Testing.plan_files import arc, beam, open_beam, point, write_plan, write_registration
from Testing.rt_files import _item

SQUARE = {"ASYMX": (-50, 50), "ASYMY": (-50, 50)}
WEDGE = {"WedgeType": "STANDARD", "WedgeAngle": 30, "WedgeOrientation": 0}


@pytest.fixture
def read(tmp_path):
    return lambda *beams, **given: read_plan(write_plan(tmp_path / "RP", list(beams), **given))


def pydicoms(name):
    return Path(get_testdata_file(name, download=False))


def test_pydicoms_own_plan_is_read():
    (field,) = read_plan(pydicoms("rtplan.dcm")).plan.beams
    assert (field.energy_mv, field.fractions) == (6, 30)
    assert field.meterset_mu == pytest.approx(116.0036697)
    assert field.control_points[-1].jaws_x_mm == (-100, 100)


def test_a_plan_that_is_cut_short_is_refused():
    with pytest.raises(UserError, match="xport"):
        read_plan(pydicoms("rtplan_truncated.dcm"))


def test_a_control_point_inherits_what_it_does_not_state(read):
    first = point(0, 30, BeamLimitingDeviceAngle=10, PatientSupportAngle=350, **SQUARE)
    points = [first, point(20, ASYMX=(0, 50)), point(80)]
    last = read(beam(points, (1, 2, 3)), mu=200, position="FFP").plan.beams[0].control_points
    assert [own.meterset_mu for own in last] == [0, 50, 200]
    assert (last[2].jaws_x_mm, last[2].jaws_y_mm) == ((0, 50), (-50, 50))
    assert tuple(vars(last[2].pose).values())[:5] == (30, (1, 2, 3), 10, 350, "FFP")


def test_setup_beams_are_left_out_even_if_they_are_not_modelled(read):
    setup = open_beam(TreatmentDeliveryType="SETUP", energy=0.1, BeamName="CBCT")
    found = read(open_beam(), setup, open_beam(BeamName="Portal"), mu=[100, None, 0])
    assert [own.name for own in found.plan.beams] == ["Field 1"]
    assert "CBCT, Portal" in found.notes[0]


def test_each_fraction_group_has_its_own_fractions(read):
    groups = [
        _item(
            NumberOfFractionsPlanned=fractions,
            ReferencedBeamSequence=[_item(ReferencedBeamNumber=1, BeamMeterset=mu)],
        )
        for fractions, mu in ((25, 200), (5, 150))
    ]
    beams = read(open_beam(), FractionGroupSequence=groups).plan.beams
    assert [(own.fractions, own.meterset_mu) for own in beams] == [(25, 200), (5, 150)]


@pytest.mark.parametrize(
    ("end", "direction", "angles"),
    [(170, "CW", [200, 310, 60, 170]), (170, "CC", [200, 170]), (200, "CC", [200, 80, 320, 200])],
)
def test_an_arc_of_two_control_points_turns_the_stated_way(read, end, direction, angles):
    points = [point(0, 200, GantryRotationDirection=direction, **SQUARE), point(1, end)]
    found = read(beam(points)).plan.beams[0].control_points
    assert [own.pose.gantry_deg for own in found] == pytest.approx(angles)


@pytest.mark.parametrize(
    ("attributes", "word"),
    [
        ({"RadiationType": "ELECTRON"}, "electrons"),
        ({"RadiationType": "PROTON"}, "protons"),
        ({"NumberOfCompensators": 1}, "compensator"),
        ({"NumberOfBoli": 1}, "bolus"),
        ({"ApplicatorSequence": [_item(ApplicatorID="C10")]}, "cone"),
        ({"energy": 25}, "25 MV"),
        ({"SourceAxisDistance": 850}, "helical"),
        ({"PrimaryDosimeterUnit": "MINUTE"}, "cobalt"),
        (
            {
                "PrimaryFluenceModeSequence": [
                    _item(FluenceMode="NON_STANDARD", FluenceModeID="SRS")
                ]
            },
            "SRS",
        ),
        ({"WedgeSequence": [_item(**WEDGE), _item(**WEDGE)]}, "two wedges"),
        ({"WedgeSequence": [_item(**WEDGE | {"WedgeType": "MOTORIZED"})]}, "motorised.*30°"),
        ({"NumberOfWedges": 1}, "wedge that is not described"),
        ({"NumberOfBlocks": 1}, "block that is not described"),
        ({"NumberOfControlPoints": 3}, "lacks some of its control points"),
        ({"FinalCumulativeMetersetWeight": 100}, "meterset weights"),
        ({"first": {"TableTopPitchAngle": 2}}, "pitched couch"),
        ({"first": {"MLCX": [0, 0, 1, 1]}}, "widths of its leaves"),
        ({"x": (50, -50)}, "jaws that cross"),
    ],
)
def test_what_is_not_modelled_or_not_whole_is_refused_by_name(read, attributes, word):
    with pytest.raises(UserError, match=f"Field 2.*{word}"):
        read(open_beam(), open_beam(**attributes))


@pytest.mark.parametrize(
    ("attributes", "word"),
    [
        ({"IonBeamSequence": [_item(RadiationType="PROTON")]}, "protons"),
        ({"BrachyTreatmentType": "HDR"}, "brachytherapy"),
        ({"Modality": "RTDOSE"}, "must be an RTPLAN"),
        ({"mu": None}, "monitor units"),
        ({"fractions": None}, "number of fractions"),
        ({"position": ""}, "how the patient lies"),
        ({"position": "SITTING"}, "SITTING"),
    ],
)
def test_a_plan_of_another_kind_is_refused_by_name(read, attributes, word):
    with pytest.raises(UserError, match=word):
        read(open_beam(), **attributes)


def test_a_dynamic_wedge_is_not_counted_twice_if_the_plan_moves_its_jaw(read):
    points = [point(0, 0, **SQUARE), point(1, ASYMY=(45, 50))]
    with pytest.raises(UserError, match="dynamic wedge together with moving jaws"):
        read(beam(points, WedgeSequence=[_item(**WEDGE | {"WedgeType": "DYNAMIC"})]))


def test_a_plan_cut_anywhere_is_refused_or_reads_the_same(tmp_path):
    whole = write_plan(tmp_path / "RP", [open_beam(), arc(count=6)]).read_bytes()
    for length in range(100, len(whole), 97):
        (tmp_path / "cut").write_bytes(whole[:length])
        try:
            beams = read_plan(tmp_path / "cut").plan.beams
        except UserError:
            continue
        assert [len(own.control_points) for own in beams] == [2, 6]


def test_the_breast_plans_leaves_are_those_that_pydicom_reads(data):
    path = data / "rt/breast/rtplan.dcm"
    theirs = pydicom.dcmread(path, force=True).BeamSequence[2].ControlPointSequence[40]
    ours = read_plan(path).plan.beams[2].control_points[40].leaves_mm[0]
    assert ours.ravel() == pytest.approx(
        theirs.BeamLimitingDevicePositionSequence[0].LeafJawPositions
    )


def rigid(degrees=(5, -10, 20), shift=(10, -20, 5)):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_euler("xyz", degrees, True).as_matrix(), shift])
    return matrix


def test_a_registration_is_read_in_either_direction(tmp_path):
    path = write_registration(tmp_path / "RE", "1.1", "1.2", rigid())
    assert read_registration(path, "1.2", "1.1") == pytest.approx(rigid(), abs=1e-6)
    assert read_registration(path, "1.1", "1.2") @ rigid() == pytest.approx(np.eye(4), abs=1e-6)
    with pytest.raises(UserError, match="does not link"):
        read_registration(path, "1.1", "1.3")
    write_registration(path, "1.1", "1.2", np.diag([-1, 1, 1, 1]))
    with pytest.raises(UserError, match="mirrors"):
        read_registration(path, "1.1", "1.2")


def test_a_moved_structure_keeps_its_volume_and_follows_its_centre():
    block = Volume(np.ones((10, 20, 8), np.float32), Grid((10, 20, 8), (2, 1, 3), (40, 0, -30)))
    found = moved(Volume(np.pad(block.values, 1), block.extended().grid), rigid())
    assert found.values.sum() == pytest.approx(1600, rel=0.01)
    expected = rigid() @ (*centre_mm(block.values, block.grid), 1)
    assert centre_mm(found.values, found.grid) == pytest.approx(expected[:3], abs=0.1)


@pytest.mark.parametrize(
    ("stated", "prescription"),
    [
        ([("SITE", 60), ("COORDINATES", 61.3)], 60),
        ([("VOLUME", 70), ("VOLUME", 56)], None),
        ([("COORDINATES", 48.2)], None),
    ],
)
def test_a_prescription_is_taken_only_where_the_plan_leaves_no_doubt(
    tmp_path, stated, prescription
):
    items = [pydicom.Dataset() for _ in stated]
    for item, (kind, gy) in zip(items, stated, strict=True):
        item.DoseReferenceStructureType, item.TargetPrescriptionDose = kind, gy
    write_plan(tmp_path / "RP.dcm", [open_beam(0)], 90, 20, DoseReferenceSequence=items)
    assert read_plan(tmp_path / "RP.dcm").plan.prescription_gy == prescription
