"""Structure names: TG-263's, and what clinics call the same things."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ConformalBoundsLib.anatomy.structures import BODY, HEART, LUNG_L, LUNG_R, LUNGS
from ConformalBoundsLib.errors import UserError

STANDARD_NAMES = (BODY, LUNG_R, LUNG_L, LUNGS, HEART)
SIDES = {"r": ("r", "rt", "right"), "l": ("l", "lt", "left")}
SYNONYMS = {
    "body": ("external", "patient", "bodycontour", "outline"),
    "heart": ("wholeheart",),
    "lungs": ("totallung", "lungtotal", "lungstotal", "bothlungs", "wholelung", "lungboth"),
}


def same_name(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that differs from `name` at most in case, spaces and underscores."""

    def key(text: str) -> str:
        return re.sub(r"[\s_]", "", text.casefold())

    return next((other for other in names if key(other) == key(name)), None)


def _spellings(name: str) -> set[str]:
    """A TG-263 name's common forms, in lower case and without punctuation."""
    organ, _, side = name.casefold().rpartition("_")
    if side not in SIDES or not organ:
        return {_squeezed(name), *SYNONYMS.get(name.casefold(), ())}
    return {
        form for word in SIDES[side] for form in (_squeezed(organ) + word, word + _squeezed(organ))
    }


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_.,()-]", "", name.casefold())


def find_structure(
    wanted: str, names: Collection[str], own: Mapping[str, Sequence[str]]
) -> str | None:
    """The one name that means `wanted`, if there is one. The protocol's `own` names come first."""
    listed = own.get(same_name(wanted, own) or "", ())
    matches = [name for name in names if name in listed] or [
        name for name in names if same_name(name, listed)
    ]
    if not matches and wanted in names and wanted not in STANDARD_NAMES:
        matches = [wanted]
    matches = matches or [name for name in names if _squeezed(name) in _spellings(wanted)]
    if len(matches) > 1:
        raise UserError(
            f"{wanted} could be {' or '.join(map(repr, matches))}. Delete one, or say which in the "
            f'protocol, under [anatomy.names]: {wanted} = ["{matches[0]}"]'
        )
    return matches[0] if matches else None
