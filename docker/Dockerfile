# One image for the head and the workers. Build it from the root of the checkout:
#   docker build -f docker/Dockerfile -t raycert .
# Its torch brings its own CUDA libraries and also runs without a GPU. For a smaller, CPU-only one:
#   --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cpu
# Another BASE must have apt-get, and Python 3.11 or later with its headers and pip.
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM $BASE

# Kernels are compiled at run time with cc and g++, and KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ gcc wget \
    && rm -rf /var/lib/apt/lists/*

# In a layer of its own, so that a change to raycert does not fetch gigabytes again.
# Both exactly, since the next torchvision is built for another CUDA than this torch.
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch==2.14.1 torchvision==0.29.1

COPY pyproject.toml README.md /src/
COPY raycert /src/raycert
# KubeRay is told this Ray version: change jobs/kuberay.yaml with it.
RUN pip install --no-cache-dir "/src[timm]" "ray[default]==2.61.0" \
    && useradd --create-home --uid 1000 raycert \
    && install --directory --owner raycert /runs

# Ray would start its workers at nice 15, at which any other work all but stops them.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_worker_niceness=0
# GKE mounts the node's driver at /usr/local/nvidia, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    PATH=$PATH:/usr/local/nvidia/bin \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/raycert
CMD ["raycert", "--help"]
