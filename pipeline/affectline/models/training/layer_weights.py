"""Learning how much each of an encoder's L layers counts in their weighted sum.

The training loss cannot choose on a few hundred samples, where any layer fits every label and the noisiest
does so best. So the weights minimise the error of a ridge regression on groups that it was not fitted on.
That error has a closed form and a gradient, and needs no more than the targets, whatever the head.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import OptimizeResult, minimize
from torch import Tensor

# The groups are dealt into this many parts, each of which is held out once.
PARTS = 4
# Of the normal prior on the weights' logits. It keeps them near equal until the samples say otherwise.
PRIOR_DEVIATION = 2.0
# The range of the ridge's penalty and its first value, for inputs whose mean squared length is 1.
RIDGE_RANGE = (0.01, 1000.0)
FIRST_RIDGE = 0.2
MAX_EVALUATIONS = 20
# The search ends when two steps gain less log likelihood than this.
MIN_GAIN_NATS = 0.2


def learn_weights(layers: Tensor, targets: Tensor, clusters: np.ndarray) -> Tensor:
    """Returns weights [L] that sum to 1, for standardised layers [L, N, W].

    `targets` [N, C] are centred, and NaN where unknown. No cluster [N] is both fitted on and held out.
    """
    count, known, targets = len(layers), ~targets.isnan(), targets.nan_to_num()
    if count == 1 or not targets.any():
        return torch.full([count], 1 / count)
    parts = _parts(clusters)
    # C classes are C - 1 independent values of each sample, and fewer if some are rare.
    covariance = targets.T @ targets
    observations = len(targets) * covariance.trace().square() / covariance.square().sum()

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the negative log posterior of L logits and the penalty's log, and its gradient."""
        variables = torch.tensor(point, dtype=torch.float32, requires_grad=True)
        logits, penalty = variables[:-1], variables[-1].exp()
        vectors = torch.tensordot(logits.softmax(dim=0), layers, dims=1)
        # A model standardises the sum again. The column of ones is the intercept.
        vectors = vectors * ((vectors.square().mean(dim=0) + 1e-6) * vectors.shape[1]).rsqrt()
        predicted = _held_out_predictions(F.pad(vectors, (0, 1), value=1.0), targets, parts, penalty)
        # The error is that of the best multiple of the predictions. Without that, a weak signal would drive
        # the penalty up until all predictions are zero, and then no layer is better than another.
        cosine = F.cosine_similarity((predicted * known).flatten(), targets.flatten(), dim=0)
        loss = observations / 2 * torch.log(1 + 1e-5 - cosine * cosine.abs())
        loss = loss + logits.square().sum() / (2 * PRIOR_DEVIATION**2)
        return loss.item(), torch.autograd.grad(loss, variables)[0].double().numpy()

    losses: list[float] = []

    def stop_when_flat(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if len(losses) > 2 and losses[-3] - losses[-1] < MIN_GAIN_NATS:
            raise StopIteration

    found = minimize(
        objective,
        np.append(np.zeros(count), np.log(FIRST_RIDGE)),
        method="L-BFGS-B",
        jac=True,
        bounds=[(None, None)] * count + [tuple(np.log(RIDGE_RANGE))],
        callback=stop_when_flat,
        options={"maxfun": MAX_EVALUATIONS},
    )
    return torch.from_numpy(found.x[:-1]).float().softmax(dim=0)


def _parts(clusters: np.ndarray) -> Tensor:
    """Returns bool [P, N]: the rows of each part. A lone cluster is divided by sample."""
    codes = np.unique(clusters, return_inverse=True)[1]
    codes = codes if codes.any() else np.arange(len(codes))
    dealt = torch.from_numpy(np.random.default_rng(0).permutation(codes.max() + 1)[codes] % PARTS)
    return dealt == dealt.unique()[:, None]


def _held_out_predictions(vectors: Tensor, targets: Tensor, parts: Tensor, penalty: Tensor) -> Tensor:
    """Returns each row's prediction [N, C] by a ridge regression on the vectors [N, W] of the other parts.

    The systems are solved outside autograd. One more Newton step leaves each solution where it is, and has
    its exact gradient at the cost of a few products with P * C columns.
    """
    fixed, kept = vectors.detach(), ~parts[:, :, None]

    def factorised(gram: Tensor) -> Tensor:
        return torch.linalg.cholesky(gram + penalty.detach() * torch.eye(len(gram)))

    def times(matrix: Tensor, each: Tensor) -> Tensor:
        """Multiplies a matrix [A, B] by each part's [P, B, C], in one pass over it."""
        return torch.einsum("ab,pbc->pac", matrix, each)

    # The system has one unknown for each row or for each column, whichever are fewer.
    if len(fixed) < fixed.shape[1]:
        gram = fixed @ fixed.T
        factors = [factorised(gram[~part][:, ~part]) for part in parts]

        def solve(sides: Tensor) -> Tensor:
            solutions = torch.zeros_like(sides)
            for at, (part, factor) in enumerate(zip(parts, factors, strict=True)):
                solutions[at, ~part] = torch.cholesky_solve(sides[at, ~part], factor)
            return solutions

        duals = solve(targets * kept)
        duals = duals + solve(targets - times(vectors, times(vectors.T, duals)) - penalty * duals)
        slopes = times(vectors.T, duals)
    else:
        grams = torch.stack([fixed[part].T @ fixed[part] for part in parts])
        stacked = torch.stack([factorised(others) for others in grams.sum(dim=0) - grams])
        slopes = torch.cholesky_solve(times(fixed.T, targets * kept), stacked)
        remainder = times(vectors.T, (targets - times(vectors, slopes)) * kept) - penalty * slopes
        slopes = slopes + torch.cholesky_solve(remainder, stacked)
    return (times(vectors, slopes) * ~kept).sum(dim=0)
