"""The coefficients that `scripts/fit_constants` derives from the development problems.

Do not edit them: run that script after any change to a source, a rule or a term.
"""

MEMBER_WEIGHTS = {
    "merit": 4.25,
    "cut": -0.821,
    "cut beyond the sample": -0.427,
    "divergence": -1.03,
    "separation": 0.505,
    "separation by classes": 3.06,
    "balanced": 0.649,
    "argmax": 0.93,
}

GAINS = {
    "average": {
        "constant": -0.717,
        "least cut": -0.354,
        "lead over the least cut": 2.53,
        "labels a class": 0.282,
    },
    "neighbors": {"constant": 2.57, "labels a class": -0.273},
    "means": {"constant": 0.898},
    "estimated_shares": {"constant": 1.85},
    "expected_shares": {"constant": -1.37},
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
