"""The values printed by Zhao, Wang and Ji, "Randomized Multiarm Bandits", and their names."""

REPLICATIONS = 1000

POLICIES = {
    "greedy": "Greedy",
    "decaying_epsilon_greedy": "ε_t-Greedy",
    "narrow_thompson": "TS",
    "thompson": "TS",
    "lil_ucb": "lil-UCB",
    "ucb1": "lil-UCB",
}
"""The paper's name for each kind of policy."""

COLUMNS = {
    "none": "MAB",
    "laplace_noise": "DP",
    "uniform_sampling": "rMAB(US)",
    "water_filling": "rMAB(WF)",
    "gumbel_noise": "cMLE",
}
"""Its name for each kind of randomizer."""

EPSILONS = (100, 200)
"""Of the DP cells in its tables and figures, on Gaussian and on Bernoulli arms."""

TABLE_1 = {
    ("lil-UCB", "MAB"): (-0.141, -0.196, -0.294, -0.341, -0.356, 0.310),
    ("lil-UCB", "DP"): (-0.049, -0.158, -0.193, -0.264, -0.240, 0.324),
    ("lil-UCB", "rMAB(US)"): (-0.019, -0.056, -0.064, -0.076, -0.083, 0.335),
    ("lil-UCB", "rMAB(WF)"): (-0.031, -0.047, -0.046, -0.043, -0.057, 0.343),
    ("lil-UCB", "cMLE"): (-0.088, -0.162, -0.242, -0.267, -0.272, 0.338),
    ("TS", "MAB"): (-0.232, -0.393, -0.410, -0.410, -0.407, 0.166),
    ("TS", "DP"): (-0.238, -0.372, -0.384, -0.394, -0.408, 0.168),
    ("TS", "rMAB(US)"): (-0.138, -0.184, -0.173, -0.129, -0.148, 0.196),
    ("TS", "rMAB(WF)"): (-0.089, -0.146, -0.110, -0.096, -0.080, 0.197),
    ("TS", "cMLE"): (-0.086, -0.223, -0.253, -0.248, -0.277, 0.231),
    ("ε_t-Greedy", "MAB"): (-0.336, -0.386, -0.317, -0.284, -0.226, 0.191),
    ("ε_t-Greedy", "DP"): (-0.313, -0.380, -0.334, -0.307, -0.261, 0.193),
    ("ε_t-Greedy", "rMAB(US)"): (-0.146, -0.189, -0.143, -0.101, -0.087, 0.196),
    ("ε_t-Greedy", "rMAB(WF)"): (-0.107, -0.137, -0.083, -0.081, -0.038, 0.193),
    ("Greedy", "MAB"): (-0.459, -0.452, -0.396, -0.349, -0.331, 0.206),
    ("Greedy", "DP"): (-0.352, -0.468, -0.406, -0.434, -0.359, 0.189),
    ("Greedy", "rMAB(US)"): (-0.161, -0.209, -0.162, -0.110, -0.111, 0.192),
    ("Greedy", "rMAB(WF)"): (-0.111, -0.163, -0.104, -0.079, -0.045, 0.185),
    ("Greedy", "cMLE"): (-0.279, -0.407, -0.429, -0.411, -0.277, 0.201),
}
"""Five Gaussian arms, T = 100: each arm's bias, then realised regret per round."""

MISPRINT = ("Greedy", "cMLE", "bias of arm 4")
"""This entry of Table 1 repeats the one for TS."""

SECTION_2 = {
    "type1_error": {"Greedy": 0.373, "ε_t-Greedy": 0.101, "TS": 0.226, "lil-UCB": 0.108},
    "coverage": {"Greedy": 0.533, "ε_t-Greedy": 0.892, "TS": 0.764, "lil-UCB": 0.903},
}
"""Two Gaussian arms, T = 500, no randomizer."""
