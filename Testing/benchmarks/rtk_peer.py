"""Reconstruct a scan with RTK, in RTK's own environment. Prints the seconds, imports left out.

Usage: python rtk_peer.py fdk|sart SCAN LIKE OUT. The patient is head-first supine, with the
isocentre at the origin, so RTK's (x, y, z) is (left, superior, anterior).
"""

import json
import sys
import time

import itk
import numpy as np
from itk import RTK as rtk

PAD = 2
method, scan, like_path, out = sys.argv[1:]
Image = itk.Image[itk.F, 3]

reader = rtk.ThreeDCircularProjectionGeometryXMLFileReader.New()
reader.SetFilename(f"{scan}/geometry.xml")
reader.GenerateOutputInformation()
projections = itk.imread(f"{scan}/projections.mha", itk.F)
like = itk.imread(like_path, itk.F)
(nx, ny, nz), (dx, dy, dz), (x, y, z) = itk.size(like), itk.spacing(like), itk.origin(like)
blank = itk.image_from_array(np.zeros((ny + 2 * PAD, nz + 2 * PAD, nx + 2 * PAD), np.float32))
blank.SetSpacing((dx, dz, dy))
blank.SetOrigin((x - PAD * dx, z - PAD * dz, -(y + (ny - 1 + PAD) * dy)))

if method == "sart":
    solver = rtk.SARTConeBeamReconstructionFilter[Image, Image].New()
    solver.SetNumberOfIterations(5)
    solver.SetLambda(0.3)
    solver.SetEnforcePositivity(True)
else:
    solver = rtk.FDKConeBeamReconstructionFilter[Image].New()
    solver.GetRampFilter().SetHannCutFrequency(1.0)
    solver.GetRampFilter().SetHannCutFrequencyY(1.0)
solver.SetInput(0, blank)
solver.SetInput(1, projections)
solver.SetGeometry(reader.GetOutputObject())
start = time.perf_counter()
solver.Update()
seconds = time.perf_counter() - start

mu = itk.array_from_image(solver.GetOutput())[PAD:-PAD, PAD:-PAD, PAD:-PAD]
image = itk.image_from_array(np.ascontiguousarray(mu[::-1].transpose(1, 0, 2) / 0.02 * 1000 - 1000))
image.CopyInformation(like)
itk.imwrite(image, out)
print(json.dumps({"seconds": seconds}))
