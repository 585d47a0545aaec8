"""Policies. Each family is one short file; docs/extending.md describes the protocol."""

from rmab_fast.model.policies.base import Policy
from rmab_fast.model.policies.controls import RandomAllocation, RoundRobin
from rmab_fast.model.policies.custom import Custom, policy
from rmab_fast.model.policies.greedy import DecayingEpsilonGreedy, EpsilonGreedy, Greedy
from rmab_fast.model.policies.thompson import NarrowThompson, Thompson
from rmab_fast.model.policies.ucb import UCB, UCB1, LilUCB

__all__ = [
    "UCB",
    "UCB1",
    "Custom",
    "DecayingEpsilonGreedy",
    "EpsilonGreedy",
    "Greedy",
    "LilUCB",
    "NarrowThompson",
    "Policy",
    "RandomAllocation",
    "RoundRobin",
    "Thompson",
    "policy",
]
