# One image for the head and the workers. Build it from the root of the checkout:
#   docker build -f docker/Dockerfile -t raycert .
# Its torch brings its own CUDA libraries and also runs without a GPU. For a smaller, CPU-only one:
#   --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cpu
FROM python:3.11-slim-bookworm

# torch.compile needs a compiler, and KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# In a layer of its own, so that a change to raycert does not fetch gigabytes again.
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch==2.14.*" "torchvision==0.29.*"

COPY pyproject.toml README.md /src/
COPY raycert /src/raycert
# KubeRay is told this Ray version: change jobs/kuberay.yaml with it.
RUN pip install --no-cache-dir "/src[timm]" "ray[default]==2.61.0" \
    && useradd --create-home --uid 1000 raycert \
    && install --directory --owner raycert /runs

ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /home/raycert
CMD ["raycert", "--help"]
