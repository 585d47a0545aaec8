"""Policies. A new one is a class with a `Rule`, in one file; see docs/architecture.md."""

from rmab_fast.model.policies.base import Policy, Rule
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
    "Rule",
    "Thompson",
    "policy",
]
