"""Policies. Each family is one short file; docs/extending.md describes the protocol."""

from rmab_fast.model.policies.adaptive import DoublyAdaptiveCoin, PlayTheWinner
from rmab_fast.model.policies.base import Policy
from rmab_fast.model.policies.controls import PermutedBlocks, RandomAllocation, RoundRobin
from rmab_fast.model.policies.custom import Custom, policy
from rmab_fast.model.policies.elimination import SequentialHalving, SuccessiveElimination
from rmab_fast.model.policies.exp3 import Exp3
from rmab_fast.model.policies.gittins import Gittins
from rmab_fast.model.policies.greedy import DecayingEpsilonGreedy, EpsilonGreedy, Greedy
from rmab_fast.model.policies.kl_ucb import KLUCB
from rmab_fast.model.policies.thompson import NarrowThompson, Thompson
from rmab_fast.model.policies.top_two import ExplorationSampling, TopTwoThompson
from rmab_fast.model.policies.ucb import UCB, UCB1, UCBV, LilUCB, SlidingWindowUCB

__all__ = [
    "KLUCB",
    "UCB",
    "UCB1",
    "UCBV",
    "Custom",
    "DecayingEpsilonGreedy",
    "DoublyAdaptiveCoin",
    "EpsilonGreedy",
    "Exp3",
    "ExplorationSampling",
    "Gittins",
    "Greedy",
    "LilUCB",
    "NarrowThompson",
    "PermutedBlocks",
    "PlayTheWinner",
    "Policy",
    "RandomAllocation",
    "RoundRobin",
    "SequentialHalving",
    "SlidingWindowUCB",
    "SuccessiveElimination",
    "Thompson",
    "TopTwoThompson",
    "policy",
]
