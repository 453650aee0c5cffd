"""The libraries that only some models need, and that a plain install leaves out."""

import importlib
from types import ModuleType

from raycert.errors import InputError

# A module, and the extra of this package that installs it.
EXTRAS = {
    "diffusers": "diffusers",
    "joblib": "sklearn",
    "lightgbm": "lightgbm",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "pandas": "sklearn",
    "sklearn": "sklearn",
    "timm": "timm",
    "transformers": "transformers",
    "xgboost": "xgboost",
}


def install_command(module: str | None) -> str | None:
    extra = EXTRAS.get((module or "").partition(".")[0])
    return extra and f"pip install 'raycert[{extra}]'"


def imported(module: str, needed_by: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{needed_by} needs {error.name}: {install_command(module)}") from None
