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
    "prior": -0.559,
    "prior by logistic": 0.368,
    "prior by graph": 1.02,
    "prior by scarcity": -0.0944,
    "prior's count": 32.2,
    "gain of all rows": 0.0122,
    "risk": -2.55,
    "risk by mean": 0.493,
    "risk by distance": 11.4,
    "risk by singletons": 9.03,
    "loss by risk": 0.336,
    "gain by hardness": 0.685,
    "gain by unevenness": 0.254,
    "variance by count": 0.921,
    "variance by prior": 0.00483,
    "variance by risk": 0.0249,
    "variance by unevenness": 0.0282,
}
