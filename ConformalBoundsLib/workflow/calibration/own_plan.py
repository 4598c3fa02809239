"""The dose engine's error on a clinic's own plan, and what a verdict makes of it."""

from dataclasses import dataclass, field

from ConformalBoundsLib.conformal.intervals import Interval
from ConformalBoundsLib.workflow.protocol.limits import Limits, verdict

AS_GIVEN = (
    "These intervals cover the image's effect on dose. Your plan and your contours are taken as "
    "given: a wrong contour, or an organ that has moved, is not covered."
)
NOT_CALIBRATED = (
    "This case has the clinic's own plan, but the cohort had reference plans, whose errors "
    "differ. Commission on patients who bring their own plans and structures."
)


@dataclass(frozen=True)
class OwnPlan:
    """`shifts` are how far each metric might move under the planning system's dose.

    They come from that dose for the metrics in `compared`, which has our value and then its value.
    For the others, and for all if the two doses are unlike, they come from
    scaling our dose by `factors`. `agreement` has the gamma test.
    `generic` names the settings under `[dose.linac]` that the plan needs and the protocol lacks.
    `with_densities` has our values with the couch, bolus and overrides that the structures state.
    The shifts cover those too. `density_fault` says why they could not be calculated.
    """

    label: str
    shifts: dict[str, list[float]] = field(default_factory=dict)
    compared: dict[str, list[float]] = field(default_factory=dict)
    agreement: dict[str, float] = field(default_factory=dict)
    generic: list[str] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)
    with_densities: dict[str, float] = field(default_factory=dict)
    density_fault: str = ""

    def could_change(self, metric: str, ends: Interval, limits: Limits) -> bool:
        """Whether the engine's error could change the verdict."""
        if self.density_fault and metric in self.shifts:
            return True
        shifted = (Interval(ends.lower + s, ends.upper + s) for s in self.shifts.get(metric, ()))
        return any(verdict(other, limits) != verdict(ends, limits) for other in shifted)

    @property
    def comparison(self) -> list[str]:
        if not (fit := self.agreement):
            return []
        return [
            f"Against your planning system's dose, {fit['passing']:.1%} of the points above a "
            "fifth of the maximum pass a gamma test at 5% and 3 mm. With our dose times "
            f"{fit['output']:.3f}, which fits best, {fit['passing_at_output']:.1%} pass."
        ]

    @property
    def remarks(self) -> list[str]:
        lines = self.comparison + [
            f"{name} is {ours:.2f} by our engine, and {theirs:.2f} by your planning system."
            for name, (ours, theirs) in self.compared.items()
        ]
        lines += [
            f"{name} is {value:.2f} with the stated couch, bolus and densities."
            for name, value in self.with_densities.items()
        ]
        if self.density_fault:
            lines.append(
                "A stated couch, bolus or density could not be used, so no dose has a verdict. "
                f"{self.density_fault}"
            )
        if self.factors:
            low, high = self.factors
            fact, remedy = (
                (
                    "Your dose could not check every metric",
                    "Check that it is this plan's whole dose.",
                )
                if self.compared
                else ("The dose engine is unchecked", "To check it, give the RTDOSE with --dose.")
            )
            lines.append(
                f"{fact}, so verdicts allow for a true dose of {low:g} to {high:g} times ours. "
                f"{remedy}"
            )
        if self.generic:
            lines.append(
                "The machine is a generic one. State yours in the protocol, under [dose.linac]: "
                f"{', '.join(self.generic)}."
            )
        return lines
