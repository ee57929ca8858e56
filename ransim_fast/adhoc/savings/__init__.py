"""The savings protocol: a node changes role when its neighbourhood would save by it."""

from ransim_fast.adhoc.savings.protocol import Reckoning, Savings
from ransim_fast.adhoc.savings.records import INPUTS

__all__ = ["INPUTS", "Reckoning", "Savings"]
