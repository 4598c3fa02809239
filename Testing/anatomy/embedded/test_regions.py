import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ConformalBoundsLib.anatomy.embedded.regions import Parts, filled_in_slices, largest_component
from ConformalBoundsLib.filters import IN_SLICE

SHAPES = st.tuples(*[st.integers(1, 14)] * 3)
SHARES = st.sampled_from([0, 0.2, 0.35, 0.6, 1])


@given(SHAPES, SHARES, st.booleans())
def test_parts_are_scipys_labels(shape, share, in_planes):
    mask, other = np.random.default_rng(0).random((2, *shape)) < share
    labels, count = ndimage.label(mask, IN_SLICE.T if in_planes else None)
    parts = Parts(np.asfortranarray(mask), in_planes)
    assert parts.count == count
    assert parts.sizes.tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert (parts.overlaps(other) == np.bincount(labels[other], minlength=count + 1)[1:]).all()
    assert (parts.where(np.arange(count) % 2 == 0) == labels % 2).all()


@given(SHAPES, SHARES)
def test_the_largest_part_and_the_holes_are_scipys(shape, share):
    mask = np.random.default_rng(1).random(shape) < share
    labels, _ = ndimage.label(mask)
    largest = np.bincount(labels[mask], minlength=1).argmax()
    assert (largest_component(mask) == mask & (labels == largest)).all()
    assert (filled_in_slices(mask) == ndimage.binary_fill_holes(mask, IN_SLICE)).all()
