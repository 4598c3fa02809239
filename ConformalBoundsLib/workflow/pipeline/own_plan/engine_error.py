"""How far each metric might move if the clinic's planning system calculated the dose."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from ConformalBoundsLib.dose.agreement import agreement
from ConformalBoundsLib.dose.linac import LinacSettings, beam_key
from ConformalBoundsLib.dose.plan import Plan, Wedge
from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.calibration.own_plan import OwnPlan
from ConformalBoundsLib.workflow.pipeline.own_plan.findings import UnderOwnPlan

# With no dose to compare with, ours is scaled by these, and moved by a share of its maximum.
ENGINE, OUT_OF_FIELD = (0.95, 1.05), 0.01
# Clinics define 1 cGy per MU at the maximum or at 10 cm, with the surface or that point at 100 cm.
UNKNOWN_OUTPUT = (0.93, 1.5)
LEAST_PASSING = 0.9
UNKNOWN_WEDGE = (0.65, 1.15)  # makers' wedges of one angle differ this much
# A dynamic wedge is taken for Varian's, which loses dose on the axis. Another maker's may not.
UNKNOWN_DYNAMIC_WEDGE = (1, 2.5)


def own_plan_of(
    findings: UnderOwnPlan,
    values: dict[str, float],
    linac: LinacSettings,
    measure: Callable[[UnderOwnPlan, str], float],
) -> OwnPlan:
    """`values` are the metrics that may depend on dose, as `findings` gave them."""
    plan, theirs, ours = findings.treatment.plan, findings.treatment.dose_gy, findings.recalculated
    if ours is None:
        return OwnPlan(plan.label)

    def under(dose_gy: Volume, names: Iterable[str]) -> dict[str, float]:
        other, found = findings.with_dose(dose_gy), {}
        for name in names:
            with suppress(UserError):  # the planning system's grid may end inside a structure
                found[name] = measure(other, name)
        return found

    planned = under(theirs, values) if theirs else {}
    unknown, (low, high) = _unknowns(plan, linac)
    fit = theirs and agreement(ours, theirs, findings.body)
    # A dose that is unlike ours may be another plan's, and then says little about the engine.
    is_alike = fit and fit.passing_at_output >= LEAST_PASSING and low <= fit.output <= high
    unchecked = [name for name in values if not (is_alike and name in planned)]
    stated, fault = None, ""
    try:
        stated = findings.dose_with_stated_densities() if unchecked else None
    except UserError as error:
        fault = str(error)
    offset, other = OUT_OF_FIELD * ours.values.max(), (stated or ours).values
    ends = (
        np.minimum(ours.values, other) * low - offset,
        np.maximum(ours.values, other) * high + offset,
    )
    scaled = [under(Volume(np.maximum(end, 0), ours.grid), unchecked) for end in ends]
    others = {name: [own[name] for own in (planned, *scaled) if name in own] for name in values}
    return OwnPlan(
        plan.label,
        {name: [other - values[name] for other in own] for name, own in others.items()},
        {name: [values[name], value] for name, value in planned.items()},
        vars(fit) if fit else {},
        unknown,
        [round(low, 2), round(high, 2)] if unchecked else [],
        under(stated, unchecked) if stated else {},
        fault,
    )


def _unknowns(plan: Plan, linac: LinacSettings) -> tuple[list[str], list[float]]:
    """The settings that the protocol leaves generic, and the factors on dose that allow for it."""
    beams = {beam_key(beam.energy_mv, beam.flattened) for beam in plan.beams} - set(linac.output)
    wedges = {
        wedge.name: doubt
        for wedge in filter(None, (beam.wedge for beam in plan.beams))
        if wedge.name not in linac.wedge_factors and (doubt := _wedge_doubt(wedge))
    }
    factors = np.prod([ENGINE, UNKNOWN_OUTPUT if beams else (1, 1), *set(wedges.values())], axis=0)
    unknown = [f'output."{beam}"' for beam in sorted(beams)]
    return unknown + [f'wedge_factors."{name}"' for name in sorted(wedges)], factors.tolist()


def _wedge_doubt(wedge: Wedge) -> tuple[float, float] | None:
    if wedge.factor or wedge.kind == "virtual":
        return None
    if wedge.kind == "dynamic":
        return None if "EDW" in wedge.name.upper() else UNKNOWN_DYNAMIC_WEDGE
    return UNKNOWN_WEDGE
