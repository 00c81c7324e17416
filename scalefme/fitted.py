"""The coefficients that `scripts/fit_constants` derives from the development problems.

Do not edit them: run that script after any change to a source, a rule or a term.
"""

MEMBER_WEIGHTS = {
    "merit": 4.34,
    "cut": -1.06,
    "cut beyond the sample": -0.331,
    "cut by tested": 0.276,
    "divergence": -1.84,
    "separation": -0.333,
    "separation by classes": 2.88,
    "balanced": 0.387,
    "argmax": 1.9,
}

GAINS = {
    "average": {
        "constant": -0.996,
        "least cut": -0.434,
        "lead over the least cut": 3.02,
        "labels a class": 0.572,
    },
    "neighbors": {"constant": 2.41, "labels a class": -0.135},
    "means": {"constant": 0.917},
    "estimated_shares": {"constant": 1.89},
    "expected_shares": {"constant": -0.584},
}

ACCURACY = {
    "prior": -0.566,
    "prior by logistic": 0.335,
    "prior by graph": 1.07,
    "prior by scarcity": -0.11,
    "prior's count": 29.1,
    "gain of all labels": 0.0174,
    "risk": -2.46,
    "risk by mean": 0.495,
    "risk by distance": 10.9,
    "risk by singletons": 7.53,
    "loss by distance": -0.0531,
    "loss by risk": 0.376,
    "gain by hardness": 0.623,
    "variance by count": 0.802,
    "variance by prior": 0.00472,
    "variance by risk": 0.0248,
    "variance by unevenness": 0.0434,
    "variance by distance": 0.0021,
    "variance by hardness": 0.0052,
}
