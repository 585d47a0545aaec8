"""The conditional maximum likelihood estimate of Gaussian means, given the arms pulled."""

from rmab_fast.inference.cmle.estimator import Cmle, cmle
from rmab_fast.inference.cmle.fit import Fit

__all__ = ["Cmle", "Fit", "cmle"]
