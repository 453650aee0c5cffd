#!/bin/bash
# Builds the image and runs the demo in it, with neither a Docker engine nor a registry. It needs
# root, buildah, debootstrap, iproute2 and 25 GB in TMPDIR, and leaves nothing behind.
# Arguments go to `buildah build`: a mirror's settings and certificates can be lent with --volume.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot TMPDIR=$work
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")

echo "== A base like python:3.11-slim-bookworm"
debootstrap --variant=minbase --include=ca-certificates,python3-dev,python3-venv \
  bookworm "$work/base" >"$work/debootstrap.log"
rm "$work"/base/etc/{hostname,resolv.conf} # which debootstrap copies from this machine
chroot "$work/base" python3 -m venv /opt/python
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$work/base" /
"${buildah[@]}" config --env PATH=/opt/python/bin:/usr/sbin:/usr/bin --env LANG=C.UTF-8 "$base"
"${buildah[@]}" commit --quiet --rm "$base" base

echo "== The image"
"${buildah[@]}" build --pull-never --build-arg BASE=localhost/base --file docker/Dockerfile \
  --tag raycert "$@" .
"${buildah[@]}" images

echo "== Its own user, with no network but loopback"
container=$("${buildah[@]}" from --pull-never raycert)
install --directory --mode 777 "$work/driver"
unshare --net sh -c 'ip link set lo up && exec "$@"' - \
  "${buildah[@]}" run --volume "$work/driver:/usr/local/nvidia/lib64" \
  --volume "$PWD/docker/check-inside.sh:/check.sh:ro" "$container" bash /check.sh
