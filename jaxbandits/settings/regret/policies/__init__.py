"""The built-in regret policies, by the names that suite files use."""

from jaxbandits.engine.pulls import PullPolicy
from jaxbandits.settings.regret.policies import adversarial, bayesian, kl, simple, ucb

POLICIES: dict[str, type[PullPolicy]] = {
    "uniform": simple.Uniform,
    "greedy": simple.Greedy,
    "epsilon_greedy": simple.EpsilonGreedy,
    "explore_then_commit": simple.ExploreThenCommit,
    "softmax": simple.Softmax,
    "ucb": ucb.UCB,
    "ucb_v": ucb.UCBV,
    "ucb_tuned": ucb.UCBTuned,
    "moss": ucb.MOSS,
    "kl_ucb": kl.KLUCB,
    "empirical_kl_ucb": kl.EmpiricalKLUCB,
    "kl_ucb_switch": kl.KLUCBSwitch,
    "imed": kl.IMED,
    "bayes_ucb": bayesian.BayesUCB,
    "thompson": bayesian.Thompson,
    "nonparametric_thompson": bayesian.NonparametricThompson,
    "exp3": adversarial.Exp3,
    "tsallis_inf": adversarial.TsallisINF,
}
