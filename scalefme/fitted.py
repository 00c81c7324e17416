"""The coefficients that `scripts/fit_constants` derives from the development problems.

Do not edit them: run that script after any change to a source, a rule or a term.
"""

MEMBER_WEIGHTS = {
    "merit": 3.35,
    "cut": -0.786,
    "cut beyond the sample": -0.0637,
    "cut by tested": 0.188,
    "divergence": -1.13,
    "separation": 0.039,
    "separation by classes": 2.02,
    "balanced": 0.162,
    "argmax": 1.34,
}

GAINS = {
    "average": {
        "constant": -1.08,
        "least cut": -0.316,
        "lead over the least cut": 2.04,
        "labels a class": 0.61,
    },
    "neighbors": {"constant": 1.67, "labels a class": -0.0145},
    "means": {"constant": 0.197},
    "estimated_shares": {"constant": 1.34},
    "expected_shares": {"constant": -0.744},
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
