"""The built-in sampling rules, by the names that suite files use."""

from jaxbandits.settings.confidence.policies import games, top_two, tracking
from jaxbandits.settings.confidence.policy import SamplingRule

POLICIES: dict[str, type[SamplingRule]] = {
    "uniform": tracking.Uniform,
    "oracle": tracking.OracleTracking,
    "track_and_stop": tracking.TrackAndStop,
    "saddle_point": games.SaddlePoint,
    "mirror_ascent": games.MirrorAscent,
    "best_challenger": tracking.BestChallenger,
    "eb_tc": top_two.EBTC,
    "eb_tci": top_two.EBTCI,
    "t3c": top_two.T3C,
    "ttts": top_two.TTTS,
    "nonparametric_top_two": top_two.NonparametricTopTwo,
    "kl_lucb": top_two.KLLUCB,
}
