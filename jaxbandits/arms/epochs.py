"""Laws that change from one epoch of a batched experiment to the next."""

import numpy as np
from jaxtyping import Float
from scipy import special

from jaxbandits.arms.families import Family, Gaussian
from jaxbandits.arms.laws import Laws
from jaxbandits.kernels.streams import host_uniforms


class EpochLaws(Laws):
    """Arms with one row of means for each epoch."""

    family: Family
    means: Float[np.ndarray, "epochs arms ..."]

    @property
    def arms(self) -> int:
        return self.means.shape[1]


class ReplayedExperiment(Laws):
    """A real two-armed experiment, period by period, widened to more arms.

    Arm 0 is the control and arm 1 the treatment. In each run, every further arm has the
    treatment's effect times a standard normal of its own.
    """

    control_mean: Float[np.ndarray, "periods ..."]
    effect: Float[np.ndarray, "periods ..."]
    control_variance: Float[np.ndarray, "periods ..."]
    treatment_variance: Float[np.ndarray, "periods ..."]
    arm_count: int

    @property
    def family(self) -> Gaussian:
        sigma = np.repeat(np.sqrt(self.treatment_variance)[:, None], self.arms, axis=1)
        sigma[:, 0] = np.sqrt(self.control_variance)
        return Gaussian(sigma)

    @property
    def arms(self) -> int:
        return self.arm_count

    def typical_means(self) -> np.ndarray:
        return np.stack([self.control_mean, self.control_mean + self.effect], axis=1)

    def first(self, periods: int) -> "ReplayedExperiment":
        return ReplayedExperiment(
            self.control_mean[:periods],
            self.effect[:periods],
            self.control_variance[:periods],
            self.treatment_variance[:periods],
            self.arm_count,
        )

    def realise(self, key: np.ndarray) -> EpochLaws:
        multiples = special.ndtri(host_uniforms(key, self.arms))
        multiples[0], multiples[1] = 0, 1
        return EpochLaws(self.family, self.control_mean[:, None] + self.effect[:, None] * multiples)
