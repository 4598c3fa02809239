import torch

from ConformalBoundsLib.mri.acquisition import Measured
from ConformalBoundsLib.mri.encoding import Encoding
from ConformalBoundsLib.mri.rehearsal import clues


def test_the_clues_find_what_a_dim_reconstructor_loses_without_the_reference():
    truth = torch.rand(2, 12, 10, generator=torch.Generator().manual_seed(0))
    encoding = Encoding(torch.ones(2, 1, 12, 10, dtype=torch.complex64), torch.ones(1, 10) > 0)
    kspace = encoding.forward(truth + 0j)
    measured = Measured(encoding, kspace, encoding.adjoint(kspace), None, 1)

    found = clues(lambda scan: (0.8 * scan.zero_filled.abs(), []), measured, 0.8 * truth)

    for clue, share in zip(found, (0.8**2 - 0.8, 0.8 - 1, 0.8 - 1), strict=True):
        torch.testing.assert_close(clue, share * truth, atol=1e-3, rtol=0)
