"""One run, until the test stops or `max_pulls` is reached."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from jaxbandits.arms.stats import ArmStats, Tally
from jaxbandits.engine.policy import call
from jaxbandits.engine.pool import UnevenEpisode
from jaxbandits.engine.pulls import Bandit, named_arm
from jaxbandits.kernels.arrays import materialise
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.confidence.evidence import Evidence, Test
from jaxbandits.settings.confidence.policy import SamplingRule

# Lanes are refilled between steps. Longer steps idle more, and shorter ones refill more.
_PULLS_PER_STEP = 64


class State(NamedTuple):
    time: Int[Array, " lanes"]
    tally: Tally
    rule: Any
    stopped: Bool[Array, " lanes"]
    finished: Bool[Array, " lanes"]
    faulty: Bool[Array, " lanes"]


def _start(rule: SamplingRule, test: Test, arms: ArmStats, rng: Stream) -> Any:
    return rule.start(Evidence(test, arms, rng.bits()))


def _decide(
    rule: SamplingRule, state: Any, test: Test, arms: ArmStats, rng: Stream
) -> tuple[Any, ...]:
    evidence = Evidence(test, arms, rng.bits())
    return rule.stops(state, evidence), *rule.choose(state, evidence, rng)


def _answer(rule: SamplingRule, test: Test, arms: ArmStats, rng: Stream) -> Array:
    ties = rng.bits()
    # A small population can run out before every arm has been tried.
    seen = jnp.where(arms.count > 0, Evidence(test, arms, ties).means, -jnp.inf)
    return test.question.leading(seen, ties)


class ConfidenceEpisode(UnevenEpisode):
    """The bandit's horizon is `max_pulls`."""

    bandit: Bandit
    test: Test

    def start(self) -> State:
        bandit, time = self.bandit, jnp.zeros_like(self.bandit.policy_key[0], jnp.int32)
        tally, no = bandit.empty_tally(), time > 0
        own = call(
            bandit.policy,
            _start,
            self.test,
            bandit.known(tally, time),
            Stream(bandit.policy_key, time),
        )
        return State(time, tally, own, no, no, no)

    def step(self, state: State) -> State:
        state = lax.fori_loop(0, _PULLS_PER_STEP, lambda _, state: self._pull(state), state)
        return state._replace(tally=state.tally.settle())

    def _pull(self, at: State) -> State:
        bandit, rng = self.bandit, Stream(self.bandit.policy_key, at.time)
        ties, ready = rng.bits(), at.time >= bandit.size
        stops, choice, own = call(
            bandit.policy, _decide, at.rule, self.test, bandit.known(at.tally, at.time), rng
        )
        stopped = at.stopped | (ready & (materialise(stops.astype(jnp.int32)) > 0) & ~at.finished)
        arm = jnp.where(ready, named_arm(choice, bandit.arms, ties, bandit.real), at.time)
        finished = at.finished | stopped | (at.time >= bandit.horizon)
        faulty = at.faulty | (~finished & ((arm < 0) | (arm >= bandit.size)))
        # No arm is -1, so a finished run's statistics stand still.
        tally, _ = bandit.play(at.tally, materialise(jnp.where(finished, -1, arm)), at.time)
        own = jax.tree.map(lambda new, old: jnp.where(ready, new, old), own, at.rule)
        return State(at.time + ~finished, tally, own, stopped, finished | faulty, faulty)

    def finished(self, state: State) -> Array:
        return state.finished

    def result(self, state: State) -> dict[str, Array]:
        bandit, rng = self.bandit, Stream(self.bandit.policy_key, state.time)
        answer = call(bandit.policy, _answer, self.test, bandit.known(state.tally, state.time), rng)
        faulty = state.faulty | ~jnp.isfinite(state.tally.rewards.value).all(axis=0)
        return {
            "pulls": state.tally.pulls,
            "answer": answer,
            "stopped": state.stopped,
            "faulty": faulty,
        }
