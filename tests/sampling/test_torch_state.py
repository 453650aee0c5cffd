"""Torch's switches can be set and read without a GPU."""

import pytest
import torch

from raycert.sampling.torch_state import computing_in, is_out_of_memory

BACKENDS = torch.backends
NEWER = (BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.cudnn.rnn, BACKENDS.mkldnn.matmul)


def older():
    tf32 = BACKENDS.cuda.matmul.allow_tf32, BACKENDS.cudnn.allow_tf32
    return *tf32, torch.get_float32_matmul_precision()


def newer():
    return [operation.fp32_precision for operation in NEWER]


@pytest.fixture(params=["highest", "high", "medium"])
def chosen_by_the_process(request):
    before = newer()
    torch.set_float32_matmul_precision(request.param)
    yield
    torch.set_float32_matmul_precision("highest")
    for operation, precision in zip(NEWER, before, strict=True):
        operation.fp32_precision = precision


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize(
    ("precision", "expected"),
    [("float32", (False, False, "highest")), ("tf32", (True, True, "high"))],
)
def test_a_model_may_read_the_older_tf32_switches(precision, expected, chosen_by_the_process):
    before = older(), newer()
    with computing_in(precision, torch.device("cuda")):
        assert older() == expected
        assert [each == "tf32" for each in newer()[:3]] == [precision == "tf32"] * 3
    assert (older(), newer()) == before


@pytest.mark.parametrize(
    "text",
    [
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ],
)
def test_the_libraries_own_words_for_lack_of_memory_are_known(text):
    assert is_out_of_memory(RuntimeError(text))
    assert not is_out_of_memory(RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"))
