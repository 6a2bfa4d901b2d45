"""Which rounds of refinement to try. Work is counted in passes over the rows."""

from typing import NamedTuple, Protocol

from tallymeans.cluster.refine.proposal import Proposal

#: A round earns another if it promises and gains this share of the whole error, and this share of
#: the error of the clusters that it changes. Less is no sign that centres were in the wrong places.
_CLEAR_GAIN, _CLEAR_LOCAL_GAIN = 5e-4, 0.02


class Effort(NamedTuple):
    patience: float  # passes that may go by without a gain that repays them
    least_rate: float  # the share of the error that makes a pass worth its time
    most_passes: float


class Refiner(Protocol):
    """The best solution so far, and a way to descend from another."""

    #: What a proposal costs, in passes.
    proposal_cost: float

    def propose(self, is_bold: bool) -> Proposal | None:
        """None if there is nothing left to gain, or if the fit has been called off."""

    def attempt(self, proposal: Proposal, most_passes: float) -> tuple[float, int]:
        """Keep the result if it is better. Returns the share of the error gained, and the work."""


def refine(refiner: Refiner, effort: Effort) -> float:
    """Returns the largest share of the error that a round promised and gained."""
    patience, budget = effort.patience, effort.most_passes
    is_promising, most_gained = True, 0.0
    while budget > 0 and (is_promising or patience > refiner.proposal_cost):
        patience -= refiner.proposal_cost
        proposal = refiner.propose(is_bold=not is_promising)
        if proposal is None or not (len(proposal.changed) or is_promising):
            break
        gain = 0.0
        if len(proposal.changed) and (proposal.gain > 0 or patience > 0):
            gain, n_passes = refiner.attempt(proposal, budget)
            budget -= n_passes
            patience = min(effort.patience, patience - n_passes + gain / effort.least_rate)
        clear = max(_CLEAR_GAIN, _CLEAR_LOCAL_GAIN * proposal.share_changed)
        is_promising = min(gain, proposal.gain) > clear
        most_gained = max(most_gained, min(gain, proposal.gain))
    return most_gained
