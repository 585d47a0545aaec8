# The public names. Editors read this file, and so does the package, to load each on first use.
from .checking import check as check
from .errors import InputError as InputError
from .inference.aw_aipw import AwAipw as AwAipw
from .inference.batched_ols import BatchedOls as BatchedOls
from .inference.bootstrap import Bootstrap as Bootstrap
from .inference.cmle import Cmle as Cmle, cmle as cmle
from .inference.concurrent import Concurrent as Concurrent
from .inference.own import (
    Estimator as Estimator,
    Metric as Metric,
    method as method,
    metric as metric,
)
from .inference.replay import Replay as Replay
from .inference.rerandomization import Rerandomization as Rerandomization
from .inference.sequence import Sequence as Sequence
from .inference.summary import Analysis as Analysis
from .inference.t_tests import PooledT as PooledT, PublishedT as PublishedT, Welch as Welch
from .logs import allocate as allocate, analyze as analyze, read_log as read_log
from .model.allocation import Allocation as Allocation, Batches as Batches
from .model.arms import (
    Bernoulli as Bernoulli,
    BetaMeans as BetaMeans,
    Exponential as Exponential,
    Gaussian as Gaussian,
    NormalMeans as NormalMeans,
    Poisson as Poisson,
    Resample as Resample,
    RewardTable as RewardTable,
    StudentT as StudentT,
)
from .model.choosing import (
    Choose as Choose,
    FixedArm as FixedArm,
    LargestMean as LargestMean,
    MostPulled as MostPulled,
)
from .model.coin import Rate as Rate
from .model.design import Design as Design
from .model.drift import Steps as Steps, Trend as Trend
from .model.log import Log as Log
from .model.part import State as State
from .model.policies import (
    KLUCB as KLUCB,
    UCB as UCB,
    UCB1 as UCB1,
    UCBV as UCBV,
    Custom as Custom,
    DecayingEpsilonGreedy as DecayingEpsilonGreedy,
    DoublyAdaptiveCoin as DoublyAdaptiveCoin,
    EpsilonGreedy as EpsilonGreedy,
    Exp3 as Exp3,
    ExplorationSampling as ExplorationSampling,
    Gittins as Gittins,
    Greedy as Greedy,
    LilUCB as LilUCB,
    NarrowThompson as NarrowThompson,
    PermutedBlocks as PermutedBlocks,
    PlayTheWinner as PlayTheWinner,
    Policy as Policy,
    RandomAllocation as RandomAllocation,
    RoundRobin as RoundRobin,
    SequentialHalving as SequentialHalving,
    SlidingWindowUCB as SlidingWindowUCB,
    SuccessiveElimination as SuccessiveElimination,
    Thompson as Thompson,
    TopTwoThompson as TopTwoThompson,
    policy as policy,
)
from .model.posterior_stops import ControlStop as ControlStop, PosteriorStop as PosteriorStop
from .model.randomizers import (
    GumbelNoise as GumbelNoise,
    LaplaceNoise as LaplaceNoise,
    PrivateCounter as PrivateCounter,
    Randomizer as Randomizer,
    UniformSampling as UniformSampling,
    WaterFilling as WaterFilling,
)
from .model.stopping import (
    Comparison as Comparison,
    Decision as Decision,
    Dial as Dial,
    GapStop as GapStop,
    LilStop as LilStop,
    MeanStop as MeanStop,
    SequentialTest as SequentialTest,
    Stop as Stop,
)
from .model.thresholds import Spending as Spending
from .planning.bounds import regret_bound as regret_bound
from .planning.calibration import calibrate as calibrate
from .planning.monotonicity import check_monotonicity as check_monotonicity
from .planning.plan import plan as plan
from .planning.sample_size import sample_size as sample_size
from .report.page import write_report as write_report
from .report.run_plots import (
    plot_bias as plot_bias,
    plot_frontier as plot_frontier,
    plot_metric as plot_metric,
    plot_regret as plot_regret,
)
from .simulation import Result as Result, simulate as simulate
from .study import Study as Study, dry_run as dry_run, load as load, sweep as sweep
from .study.matching import match_regret as match_regret

__version__: str
