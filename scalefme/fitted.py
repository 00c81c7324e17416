"""The coefficients that `scripts/fit_constants` derives from the development problems.

Do not edit them: run that script after any change to a source, a rule or a term.
"""

MEMBER_WEIGHTS = {
    "merit": 4.35,
    "cut": -0.796,
    "cut beyond the sample": -0.421,
    "divergence": -1.57,
    "separation": -0.432,
    "separation by classes": 3.03,
    "balanced": 0.364,
    "argmax": 1.41,
    "cut by tested": 0.198,
}

GAINS = {
    "average": {
        "constant": -0.455,
        "least cut": -0.403,
        "lead over the least cut": 3.45,
        "labels a class": 0.35,
    },
    "neighbors": {"constant": 2.93, "labels a class": -0.57},
    "means": {"constant": 0.815},
    "estimated_shares": {"constant": 2.12},
    "expected_shares": {"constant": -1.63},
}

ACCURACY = {
    "prior": -0.09,
    "prior by chance": 0.19,
    "prior by logistic": 0.3,
    "prior by graph": 0.65,
    "prior by cut": -0.25,
    "prior by scarcity": -0.1,
    "shortfall": 0.49,
    "prior's count": 46.0,
    "variance by count": 0.62,
    "variance by scarcity": 0.07,
}
