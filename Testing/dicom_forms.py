"""Other encodings of a CT series. GDCM's `gdcmconv` compresses, and pydicom does the rest."""

import copy
import shutil
import subprocess

import numpy as np
import pydicom
import pytest

COMPRESSIONS = {
    "JPEG lossless": "--jpeg",
    "JPEG 2000": "--j2k",
    "JPEG-LS": "--jpegls",
    "RLE": "--rle",
}
GROUPS = {
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing"],
}


def saved(folder, slices):
    folder.mkdir(exist_ok=True)
    for number, one in enumerate(slices):
        one.save_as(folder / str(number))
    return folder


def compressed(folder, slices, syntax):
    if not shutil.which("gdcmconv"):
        pytest.skip("libgdcm-tools is not installed")
    for file in list(saved(folder, slices).iterdir()):
        subprocess.run(["gdcmconv", COMPRESSIONS[syntax], file, folder / "new"], check=True)
        (folder / "new").replace(file)
    assert pydicom.dcmread(folder / "0").file_meta.TransferSyntaxUID.is_compressed
    return folder


def _groups(source, names):
    groups = pydicom.Dataset()
    for name in names:
        setattr(
            groups, name, [pydicom.Dataset({source[key].tag: source[key] for key in GROUPS[name]})]
        )
    return groups


def enhanced(slices):
    whole = copy.deepcopy(slices[0])
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = pydicom.uid.EnhancedCTImageStorage
    whole.PerFrameFunctionalGroupsSequence = [_groups(one, list(GROUPS)[:2]) for one in slices]
    whole.SharedFunctionalGroupsSequence = [_groups(slices[0], list(GROUPS)[2:])]
    for key in (key for keys in GROUPS.values() for key in keys):
        del whole[key]
    whole.set_pixel_data(np.stack([one.pixel_array for one in slices]), "MONOCHROME2", 16)
    return whole
