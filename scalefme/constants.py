"""Settings that were chosen by trying a few values, each with the data that it was tried on.

The coefficients that an optimiser finds are in `fitted.py`.

"The nine sets" are umist, coil20, yaleb, pie27, mnist5k, basehock, tdt2, Fashion-MNIST and digits,
at 1, 3 and 10 labels a class. docs/benchmarks.md describes them and the other data named here.
"""

import math

# Edge weights: accuracy on the nine sets. "local" is GraphLearning's kernel, and was not fitted.
KERNEL_DECAY = {"local": 4, "mutual": 8}
ONE_SIDED_SHARE = 1 / 8  # an edge that only one end chose more often joins two classes

# FME's grid: accuracy on the nine sets. beta and label weights are in mean degrees, and ridges are
# shares of trace(Xc'Xc).
BETAS = (1e-5, 1e-3, 1e-2, 0.1, 1.0, 10.0)
RIDGE, STRONG_RIDGE = 1e-5, 1e-3
LABEL_WEIGHTS = (10.0, 0.3)
LONE_LABEL_WEIGHT = 0.1  # with one label a class
LINEAR_FROM = 0.1  # above this beta the linear model decides, and below it the graph
LAPRLS_PENALTIES = (1e-6, 1e-4, 1e-2)
LAPRLS_LABEL_WEIGHTS = (100.0, 10.0, 0.3)

# Choosing on that grid, and among decision rules: accuracy on the nine sets, and on all of
# Fashion-MNIST, where tuning sees a sample.
CUT_WEIGHT = 0.6  # of the graph cut, beside the left-out margins
TOLERATED_CUT = math.log(1.3)  # for a larger beta, when no label can be left out
CLEAR_LINEAR_GAIN = 0.15  # in left-out margin, at which a sample's beta is kept for all rows
DIVERGENCE_PRICE = 0.9  # of class shares that differ from those expected
SINKHORN_TEMPERATURE = 0.05

# The ensemble's two settings of FME, in the same units. The second label weight is for lone labels.
# They were the best pair on the development problems of scripts/suite.py.
GRAPH_BETA, GRAPH_LABEL_WEIGHTS = 1e-3, (3.0, 0.3)
LINEAR_BETA, LINEAR_LABEL_WEIGHT = 10.0, 30.0
CLEARLY_LESS_CUT = math.log(2)  # for a smaller beta still: generated circles and spirals

# Added to a member's log weight on large data, in full once minus its log cut passes that range:
# shifts of 6,000 images of Fashion-MNIST. The development problems are too small to fit it on.
CLEAN_CUT_PRIOR, CLEAN_CUTS = 8.0, (2.5, 4.0)

MEANS_RIDGE = 0.002  # of the classes' means; from 0.0003 to 0.01, accuracy moves by 0.1 points

# Batches that nobody named: the development problems, also with half of their rows moved.
LEAST_BATCH_SHARE, BATCH_SIGNIFICANCE = 0.1, 1e-4
APART_SQUARES = 1.5  # times the squared distance within which 99% of labels have another
MANY_APART = 0.15

# Selection bias that is put into words: the development problems under each kind of labelling.
UNEXPLAINED_MEAN, NARROWER_MARGINS = 1.2, 0.08  # together, the sign of a missing class
CLUMPED_LABELS, SPREAD_LABELS = 0.4, 0.25

# The left-out margin of a suspect label: digits and Fashion-MNIST with a tenth of labels changed.
SUSPECT_MARGIN = -0.25

# The embeddings' defaults: 1-NN accuracy on the five sets of the FME paper's protocol.
FMEU_BETA = 0.1
SDA_SMOOTHNESS, SDA_RIDGE = 1.0, 1e-3

# Iteration counts on Fashion-MNIST and generated manifolds. These change no result.
LEAST_MERGED_STRENGTH = 0.5  # multigrid; merging along much weaker edges trebled the iterations
LEAST_HELD_STRENGTH = 0.025  # of a coarse edge, as a share of the diagonal at either end
LINEAR_PRECONDITIONER_FROM = 0.01  # below this beta, linear functions converge like any other
FLOAT32_RESIDUAL = 2e-5  # what float32 products leave of the true residual, times beta

# Concept factorization. Without locality, concepts of centred images drift from their classes.
LEAST_SIGNED_ALPHA = 0.03
NMF_OVERRELAXATION = 1.7  # saves two thirds of the iterations on Fashion-MNIST

# Seconds on one core to search a cell, as (fixed, for each entry of a row). They were timed on
# dense and sparse cells of 2,000 to 120,000 rows, and only their ratios matter.
PAIR_SECONDS = {
    "bytes": (6e-10, 4e-12),
    "avx512": (6e-10, 1.4e-11),
    "words": (6e-10, 1.5e-11),
    "blas": (6e-10, 2.6e-11),
    "sparse": (2.4e-9, 1.6e-9),
}
DESCENT_SECONDS = {"dense": (3e-6, 8e-9), "sparse": (5e-6, 1.7e-6)}  # for a row and a neighbour
COPY_SECONDS = {"dense": (5e-6, 6e-9), "sparse": (3e-6, 1e-7)}  # to a cell, and its list back
DESCENT_START_SECONDS = {"dense": 8, "sparse": 20}  # sparse kernels compile in every process
DESCENT_COMPILE_SECONDS = 120  # the others only until they are cached
CHECK_SECONDS, CANDIDATE_SECONDS = 2e-10, 3e-7  # of a spare candidate: for each entry, and its list

# The graph, its coarser forms and PCG's vectors, in bytes a row: a generated manifold, 10 classes.
SOLVER_BYTES = 1000
# An iteration on one core, for each row: by column of F, and by byte of X. Timed on Fashion-MNIST.
ITERATION_SECONDS = (4.5e-8, 8e-11)

# Columns in one unit: pixels and embeddings against KEEL's tables, wine and breast cancer.
ONE_UNIT_RANGES = 5  # the widest range over a narrow one
DOMINANT_SHARE = 0.95  # of the variance, in the larger half of the columns

# A table's preparation: accuracy on KEEL's tables, wine and breast cancer.
SKEWED_FROM = 8.0  # squared skewness, plus a quarter of the squared excess kurtosis
WILD_DEVIATIONS = 10
LEAST_BEND_QUANTILE = 0.1
CATEGORY_WEIGHT, DATE_WEIGHT = 1.0, 0.5

# Weighing a row's blocks: the wines, and texts and tables beside idle blocks (`rows idle`).
BLOCK_LEVELS = (0.0, 1 / 64, 1 / 16, 1 / 4, 1.0, 4.0)  # times a block's plain share
NARROW_BLOCK = 0.5  # of the largest plain share
UNEARNED_LEVEL = 1 / 16  # that a narrow block has without labels
BLOCK_NOISES = (0.03, 0.3, 3.0, 30.0)  # over the kernel's mean variance

# Guides from names and hints: the six sets of text of `names names`, also with unequal classes.
NAME_ROUNDS, HINT_ROUNDS = 8, 5
FIRST_NAMES = 2.25  # the names' gain in the first round
GUIDE_NAMES, GUIDE_MEANS, GUIDE_NEIGHBORS = 0.34, 1.05, 3.0  # and the gains in the later ones
# Before any label: the probability that each is useless, and otherwise its mean weight.
GUIDE_PRIORS = {
    "labels": (0, 0.4),
    "names": (0.15, 0.5),
    "hints": (0.3, 0.5),
    "own hints": (0.5, 0.2),
}
GUIDE_PRIOR_DEVIATION = 0.3
GUIDED_GAIN, GUIDED_GAIN_DEVIATION = 0.25, 0.2  # in accuracy, for each share of rows that changed
UNTESTED_ACCURACY = 0.65  # only for the confidence of rows whose class has no label

# Choosing rows to label: accuracy on the suite's fitted half, from no labels.
MOST_DOUBT_POWER = 2
APART_FROM = 3  # times the typical distance from the nearest label

# Novelty: the area under the ROC curve for a class without labels, on the suite's fitted half.
NOVELTY_LEAK = 0.4  # the chance that a step ends a walk, over the share of labelled rows
NOVELTY_LABEL_WEIGHT, NOVELTY_POWER = 10.0, 0.45

# Several labels and numbers: the sets of `targets multilabel` and `targets regression` that are not
# held out. A setting of FME is beta, the ridge and the label weight.
TARGET_GRAPH, TAG_LINEAR = (1e-3, 1e-5, 3.0), (10.0, 1e-4, 3.0)
VALUE_LINEAR = ((10.0, 1e-5, 30.0), (10.0, 1e-4, 30.0), (10.0, 1e-4, 3.0), (10.0, 1e-3, 3.0))
KERNEL_WIDTH = 4.0  # in the rows' mean squared length
TAG_NOISES, VALUE_NOISES = (0.03,), (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
NAMES_CORRECTED = 0.5  # the share of a name's scores that the labels near a row take over
TAG_PRIOR_WEIGHT, TAG_PRIOR_NAMES, TAG_PRIOR_STRENGTH = 0.7, 0.5, 10.0
VALUE_PRIOR_STRENGTH = 4.0  # in labels
VALUE_BEND = 3.0  # where a skewed number bends, in mean distances from its median
SPREAD_SHARE = 0.7  # of a typical margin, that follows the trees' disagreement
COVERAGE_SPARE = 0.15  # over the root of the number of labels
