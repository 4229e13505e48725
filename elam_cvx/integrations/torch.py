"""The loss over all pairs for PyTorch. It needs the extra ``torch``."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from elam_cvx.errors import NoPairsError
from elam_cvx.problem.pair_loss import PairLoss

__all__ = ["pair_loss"]


def pair_loss(scores: torch.Tensor, y: Any, **options: Any) -> torch.Tensor:
    """Return the mean loss over the pairs of a batch, as a scalar that back-propagates.

    The sums run on the CPU in float64, and the result has the device and the type of ``scores``.
    A batch with no pair has the loss 0 and the gradient 0. If a score is NaN or infinite, the loss
    and its gradient are NaN. There is no second derivative.

    Parameters
    ----------
    scores : tensor of shape (n_samples,) or (n_samples, 1)
        The model's score for each row of the batch.
    y : tensor, array-like, Graded, Survival or Preferences
        The labels: two classes, grades, survival times or preferences, as in `PairLoss`.
    **options
        ``loss``, ``sample_weight``, ``strata`` and ``max_fpr``, as in `PairLoss`. The weights and
        the strata may be tensors.

    Returns
    -------
    tensor
        The mean of ``loss(scores[i] - scores[j])`` over the pairs in which i should outrank j.

    Examples
    --------
    >>> import torch
    >>> from elam_cvx.integrations.torch import pair_loss
    >>> scores = torch.zeros(3, requires_grad=True)
    >>> pair_loss(scores, torch.tensor([1, 0, 0])).backward()
    >>> scores.grad
    tensor([-0.5000,  0.2500,  0.2500])
    """
    if not (isinstance(scores, torch.Tensor) and scores.is_floating_point()):
        raise ValueError(f"scores must be a tensor of floats, not {scores!r:.80}.")
    if scores.ndim == 0 or scores.shape[1:] not in ((), (1,)):
        raise ValueError(f"scores must have one value a row, but its shape is {[*scores.shape]}.")
    values = _as_numpy(scores).ravel()
    plain = {name: _as_numpy(value) for name, value in options.items()}
    try:
        loss = PairLoss.of_rows(len(values), _as_numpy(y), **plain)
    except NoPairsError:
        loss = None
    return _PairLoss.apply(scores, values, loss)


def _as_numpy(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()  # first, since some devices have no float64
    return (value.double() if value.is_floating_point() else value).numpy()


class _PairLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, values: np.ndarray, loss: PairLoss | None) -> Any:
        value, gradient = 0.0, np.zeros(len(values))
        if not np.isfinite(values).all():
            value, gradient = np.nan, gradient + np.nan
        elif loss is not None:
            point = loss.at(values)
            value, gradient = point.value, point.gradient() if ctx.needs_input_grad[0] else gradient
        # At least float32, so that a scaled loss can still lift small slopes into a half's range.
        kind = torch.promote_types(scores.dtype, torch.float32)
        ctx.gradient = torch.from_numpy(gradient.reshape(scores.shape)).to(scores.device, kind)
        return torch.tensor(value, dtype=scores.dtype, device=scores.device)

    @staticmethod
    def backward(ctx: Any, outer: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("pair_loss has no second derivative, so create_graph must be False.")
        return ctx.gradient * outer, None, None
