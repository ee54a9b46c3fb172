"""One run, until the test stops or `max_pulls` is reached."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jaxbandits.arms.stats import ArmStats
from jaxbandits.engine.policy import call
from jaxbandits.engine.pool import UnevenEpisode
from jaxbandits.engine.pulls import Bandit, Position, named_arm
from jaxbandits.kernels.arrays import materialise
from jaxbandits.kernels.streams import Stream
from jaxbandits.settings.confidence.evidence import Evidence, Test
from jaxbandits.settings.confidence.policy import SamplingRule

# Lanes are refilled between steps. Longer steps idle more, and shorter ones refill more.
_PULLS_PER_STEP = 64


class State(NamedTuple):
    position: Position  # each lane has a time of its own
    stopped: Bool[Array, " lanes"]
    finished: Bool[Array, " lanes"]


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
        return State(Position(time, tally, own, no, bandit.blank_trace()), no, no)

    def step(self, state: State) -> State:
        state = lax.fori_loop(0, _PULLS_PER_STEP, lambda _, state: self._pull(state), state)
        return state._replace(position=state.position.settled())

    def _pull(self, state: State) -> State:
        bandit, (at, stopped, finished) = self.bandit, state
        rng = Stream(bandit.policy_key, at.time)
        ties, ready = rng.bits(), at.time >= bandit.size
        stops, choice, own = call(
            bandit.policy, _decide, at.policy, self.test, bandit.known(at.tally, at.time), rng
        )
        stopped |= ready & (materialise(stops.astype(jnp.int32)) > 0) & ~finished
        arm = jnp.where(ready, named_arm(choice, bandit.arms, ties, bandit.real), at.time)
        finished |= stopped | (at.time >= bandit.horizon)
        faulty = at.faulty | (~finished & bandit.lacks(arm))
        # No arm is -1, so a finished run's statistics stand still.
        arm = materialise(jnp.where(finished, -1, arm))
        tally, reward = bandit.play(at.tally, arm, at.time)
        trace = at.trace and at.trace.noted(at.time, arm, reward)
        own = jax.tree.map(lambda new, old: jnp.where(ready, new, old), own, at.policy)
        after = Position(at.time + ~finished, tally, own, faulty, trace)
        return State(after, stopped, finished | faulty)

    def finished(self, state: State) -> Array:
        return state.finished

    def spent(self, state: State) -> Array:
        return state.position.time / self.bandit.horizon

    def result(self, state: State) -> dict[str, Array]:
        bandit, at = self.bandit, state.position
        rng = Stream(bandit.policy_key, at.time)
        answer = call(bandit.policy, _answer, self.test, bandit.known(at.tally, at.time), rng)
        return at.result() | {"answer": answer, "stopped": state.stopped}
