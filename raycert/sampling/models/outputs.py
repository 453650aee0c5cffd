"""From whatever a network returns to one score for each class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from raycert.errors import InputError
from raycert.sweep.model import Returns

_MASKED = -1e9
_ROUNDING = 1e-2  # a probability may pass 0 or 1 by this much


class Outputs(nn.Module):
    """Heeds a model's `logits`, `returns` and `classes`.

    `room` is the number of classes that a label may stand for. `places` gives the dataset's
    number for each class of the model, and `width` says how many such numbers there are.
    """

    voters: Tensor | None
    places: Tensor | None

    def __init__(
        self,
        logits: int | str | None,
        returns: Returns,
        voters: Sequence[int] | None,
        room: int,
        places: Sequence[int] | None = None,
        width: int = 0,
    ) -> None:
        super().__init__()
        self.logits, self.returns, self.room, self.width = logits, returns, room, width
        self.last_voter = max(voters or [0])
        if places is not None and list(places) == list(range(width)):
            places = None
        self.reorders = places is not None and list(places) != sorted(places)
        self.register_buffer("voters", None if voters is None else torch.tensor(voters))
        self.register_buffer("places", None if places is None else torch.tensor(places))

    @property
    def columns(self) -> Tensor | None:
        """Where the scores that may win are put. None if they all stay where they are."""
        if self.voters is None:
            return self.places
        return self.voters if self.places is None else self.places[self.voters]

    def forward(self, output: Any) -> Tensor:
        scores = self._scores(tensor_in(output, self.logits))
        if self.voters is None and self.places is None:
            return scores
        if self.last_voter >= scores.shape[1]:
            raise InputError(
                f"'classes' has {self.last_voter}, but the model's outputs are 0 to "
                f"{scores.shape[1] - 1}: count them from 0"
            )
        width = scores.shape[1] if self.places is None else self.width
        columns = self.columns
        assert columns is not None
        scores = _widened(scores if self.voters is None else scores[:, self.voters])
        if self.reorders and self.returns != "label":
            scores = _without_ties(scores)
        below_all = (2 * scores.detach().amin(1, keepdim=True)).clamp(max=_MASKED)
        return below_all.expand(-1, width).index_copy(1, columns, scores)

    def refuse_other_values(self, output: Any) -> None:
        """In sampling, these give non-finite scores: looking at them would make a GPU wait."""
        values = tensor_in(output, self.logits)
        strange = values.isfinite().flatten() & self._scores(values).isnan().any(1)
        if not strange.any():
            return
        value = f"{float(values.flatten()[strange][0]):g}"
        if self.returns == "probability":
            raise InputError(
                f"the model gave {value}, which is no probability: try 'returns: logit'"
            )
        raise InputError(
            f"the model gave {value}, but a label is a whole number from 0 to {self.room - 1}: "
            "correct 'returns', list all of a table's text labels in a 'class_map', or make the "
            "model return a score for each class"
        )

    def doubts(self, output: Any) -> Iterator[str]:
        if self.logits is None and isinstance(output, tuple | list):
            shapes = {
                at: tuple(item.shape[1:])
                for at, item in enumerate(output)
                if isinstance(item, Tensor) and item.ndim == 2
            }
            if shapes.keys() - {0}:
                listed = ", ".join(
                    f"item {at} has {shape[0]} values" for at, shape in shapes.items()
                )
                yield several_outputs(f"a tuple, in which {listed}")
        if self.returns == "logit":
            values = tensor_in(output, self.logits)
            if len(values.flatten()) >= 16 and ((values >= 0) & (values <= 1)).all():
                yield (
                    "every output lies from 0 to 1, and a logit above 0 votes for class 1: if the "
                    "model ends in a sigmoid, set 'returns: probability'"
                )

    def _scores(self, values: Tensor) -> Tensor:
        if self.returns == "scores":
            if isinstance(values, Tensor) and _is_one_output(values):  # not while it is traced
                raise InputError(
                    "the model has one output, and not a score for each class: say what it is, as "
                    "'returns: logit', 'returns: probability' or 'returns: label'"
                )
            return values
        if not _is_one_output(values):
            raise InputError(
                f"'returns: {self.returns}' is for one output, but the model's has shape "
                f"{tuple(values.shape[1:])}: remove 'returns'"
            )
        column = _widened(values.reshape(-1, 1))
        if self.returns == "logit":
            return torch.cat([torch.zeros_like(column), column], 1)
        if self.returns == "probability":
            is_valid = (column >= -_ROUNDING) & (column <= 1 + _ROUNDING)
            # As logarithms, they are logits to training and to the attack.
            scores = torch.cat([1 - column, column], 1).clamp(min=1e-30).log()
            return scores.where(is_valid, torch.nan)
        is_valid = (column >= 0) & (column < self.room) & (column == column.round())
        marks = torch.where(is_valid, 1.0, torch.nan)
        return marks.new_zeros(len(marks), self.room).scatter_(
            1, column.where(is_valid, 0).long(), marks
        )


def several_outputs(which: str) -> str:
    return (
        f"the model has several outputs ({which}), and the first is taken for the logits: say "
        "which they are, as in 'logits: 1'"
    )


def tensor_in(output: Any, key: int | str | None = None) -> Tensor:
    """The tensor that `key` names or, without one, the likeliest logits."""
    if key is not None:
        return tensor_in(_item(output, key))
    if isinstance(output, Tensor | fx.Proxy):  # first, because a Proxy has every attribute
        return output  # type: ignore[return-value]
    if hasattr(output, "logits"):
        return tensor_in(output.logits)
    if isinstance(output, Mapping) and "logits" in output:
        return tensor_in(output["logits"])
    if isinstance(output, tuple | list) and output:
        return tensor_in(output[0])
    if isinstance(output, Mapping):
        raise InputError(
            f"the model returned a {type(output).__name__} of {_listed(output)}: name the scores "
            "with 'logits'"
        )
    raise InputError(
        f"the model returned a {type(output).__name__}: make it return a tensor, a tuple that "
        "starts with one, or an object with .logits"
    )


def _item(output: Any, key: int | str) -> Any:
    if isinstance(output, Tensor | fx.Proxy):  # tracing then takes the network by itself
        raise InputError("the model returns one tensor, so there is no choice: remove 'logits'")
    if isinstance(output, Mapping):
        items = output
    elif isinstance(output, tuple | list):
        fields = getattr(output, "_fields", ())  # of a named tuple
        items = dict(enumerate(output)) | {name: getattr(output, name) for name in fields}
    else:
        items = getattr(output, "__dict__", {})
    if key not in items:
        raise InputError(
            f"the model's output has no {key!r}: set 'logits' to one of {_listed(items)}"
        )
    return items[key]


def _without_ties(scores: Tensor) -> Tensor:
    """The first of the best gains one step, so that it still wins in another order."""
    best, at = scores.detach().max(1, keepdim=True)
    return scores.scatter_add(1, at, best.nextafter(best + best.abs() + 1) - best)


def _is_one_output(values: Tensor) -> bool:
    return values.shape[1:] in ((), (1,))


def _widened(values: Tensor) -> Tensor:
    return values if values.dtype == torch.float64 else values.float()


def _listed(items: Mapping[Any, Any]) -> str:
    return ", ".join(map(str, items))
