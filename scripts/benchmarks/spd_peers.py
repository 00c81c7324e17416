"""What SPD reduction is measured against: automatic gradients, and kernel k-means."""

import autograd
import autograd.numpy as anp
import numpy as np
from sklearn.cluster import KMeans


def squared_distances(A, B, metric):
    """Of single matrices or of stacks, in operations that autograd can follow."""
    if metric == "stein":
        middle, left, right = (anp.linalg.slogdet(M)[1] for M in ((A + B) / 2, A, B))
        return middle - (left + right) / 2
    if metric == "jeffrey":
        products = anp.linalg.inv(A) * B + anp.linalg.inv(B) * A
        return anp.sum(products, axis=(-2, -1)) / 2 - A.shape[-1]
    R = anp.linalg.inv(anp.linalg.cholesky(B))
    return anp.sum(anp.log(anp.linalg.eigh(R @ A @ anp.swapaxes(R, -1, -2))[0]) ** 2, axis=-1)


def automatic(X, edges, metric, batched):
    """A function from W to the cost and its gradient. `edges` is a COO matrix."""

    def cost(W):
        if batched:
            Y = W.T @ X @ W
            return anp.sum(edges.data * squared_distances(Y[edges.row], Y[edges.col], metric))
        Y = [W.T @ matrix @ W for matrix in X]
        pairs = zip(edges.row, edges.col, edges.data, strict=True)
        return sum(a * squared_distances(Y[i], Y[j], metric) for i, j, a in pairs)

    return autograd.value_and_grad(cost)


def kernel_kmeans(squares, n_clusters, seed):
    """With the kernel exp(-d2 / median d2), as k-means on its exact features."""
    values, vectors = np.linalg.eigh(np.exp(-squares / np.median(squares)))
    features = vectors * np.sqrt(values.clip(0))
    return KMeans(n_clusters, n_init=20, random_state=seed).fit_predict(features)
