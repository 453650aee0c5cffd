"""Programs that `torch.export.save` wrote."""

import io
import logging
from typing import Any, Self

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass

from raycert import model_files
from raycert.errors import InputError
from raycert.sampling.models.outputs import several_outputs, tensor_in
from raycert.sampling.models.request import Built, Request

OTHER_SHAPE = (
    "export it again for those, add 'resize' to the model, or add 'layout: as_is' to the dataset "
    "if its axes are to stay as they are stored"
)
_LARGEST_BATCH = 2**31


class Exported(nn.Module):
    """A program that takes batches of any size, whatever size it was exported for."""

    def __init__(
        self,
        program: fx.GraphModule,
        min_batch: int,
        max_batch: int,
        logits: int | str | None = None,
    ) -> None:
        super().__init__()
        self.program, self.min_batch, self.max_batch = program, min_batch, max_batch
        self.logits = logits
        self.device = torch.device("cpu")

    def forward(self, x: Tensor) -> Tensor:
        if x.device != self.device:
            self._move_to(x.device)
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return tensor_in(self.program(x), self.logits)  # a trace would keep the parts' sizes
        return torch.cat([self._padded(part) for part in x.split(self.max_batch)])

    def _padded(self, x: Tensor) -> Tensor:
        rows = x.shape[0]
        if rows < self.min_batch:
            x = torch.cat([x, x[:1].expand(self.min_batch - rows, *x.shape[1:])])
        # The program's `view` calls hold only for the strides that it was traced with.
        return tensor_in(self.program(x.contiguous()), self.logits)[:rows]

    def _move_to(self, device: torch.device) -> None:
        """`to` moves neither the program's constants nor the devices written into its calls."""

        def moved(arg: Any) -> Any:
            is_device = isinstance(arg, str | torch.device) and str(arg) == str(self.device)
            return device if is_device else arg

        for node in self.program.graph.nodes:
            node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), moved)
        for part in self.program.modules():
            held = vars(part)
            held |= {name: it.to(device) for name, it in held.items() if isinstance(it, Tensor)}
        self.program.recompile()
        self.device = device

    def train(self, mode: bool = True) -> Self:
        """The mode was fixed on export, and the program raises when asked to change it."""
        self.training = mode
        return self


def load(request: Request) -> Built:
    location, shape = request.build, request.shape
    program = _read(location, request.files()[model_files.MAIN])
    names = program.graph_signature.user_inputs
    inputs = [node.meta.get("val") for node in program.graph.nodes if node.name in names]
    traced = inputs[0] if len(inputs) == 1 else None
    if not isinstance(traced, Tensor) or not traced.ndim:
        raise InputError(f"{location} must take one tensor, a batch of inputs: export it again")
    batch, *sides = traced.shape
    if traced.dtype != torch.float32 or not accepts(sides, shape):
        raise InputError(
            f"{location} takes {traced.dtype} examples of shape {tuple(sides)}, but the dataset's "
            f"are torch.float32 of shape {shape}: {OTHER_SHAPE}"
        )
    module = move_to_device_pass(program, "cpu").module()
    count = len(program.graph_signature.user_outputs)
    is_a_guess = (
        request.logits is None and count > 1 and program.call_spec.out_spec.type in (tuple, list)
    )
    return Built(
        Exported(module, *_batch_range(program, batch), request.logits),
        picks_output=True,
        doubts=(several_outputs(f"a tuple of {count}"),) if is_a_guess else (),
    )


def accepts(sides: list[Any], shape: tuple[int, ...]) -> bool:
    """A side that was exported as dynamic is a symbol, not an int, and takes any length."""
    return len(sides) == len(shape) and all(
        side == length for side, length in zip(sides, shape, strict=True) if isinstance(side, int)
    )


def _read(location: str, content: bytes) -> ExportedProgram:
    log = logging.getLogger("torch.export")  # it logs a traceback before it raises
    was_disabled, log.disabled = log.disabled, True
    try:
        return torch.export.load(io.BytesIO(content))
    except Exception as error:
        raise InputError(
            f"torch {torch.__version__} cannot load {location} ({type(error).__name__}): export "
            "the model on the CPU with this version, and write it with torch.export.save"
        ) from error
    finally:
        log.disabled = was_disabled


def _batch_range(program: ExportedProgram, batch: Any) -> tuple[int, int]:
    if isinstance(batch, int):
        return batch, batch
    allowed = program.range_constraints[batch.node.expr]
    return int(allowed.lower), int(min(allowed.upper, _LARGEST_BATCH))
