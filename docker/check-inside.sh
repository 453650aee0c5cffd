#!/bin/bash
# What check.sh runs in the image.
set -euxo pipefail

test "$(id --user --name)" = raycert
touch /runs/writable
pip check
wget --version >/dev/null

# Triton builds a Python extension with cc. The library stands in for a driver that GKE mounts.
headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
printf '#include <Python.h>\nint seven(void) { return 7; }\n' >kernel.c
cc -shared -fPIC -I "$headers" -o /usr/local/nvidia/lib64/libseven.so kernel.c
python -c 'import ctypes; assert ctypes.CDLL("libseven.so").seven() == 7'

python -c 'import timm, torch, torchvision; print(torch.__version__, torchvision.__version__)'
python -c 'from raycert.sampling.rewrites import compiled; compiled.library()'
raycert demo
raycert verify raycert-demo/run
raycert report raycert-demo/run --html report.html
