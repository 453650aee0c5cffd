"""Hosts in Linux namespaces, joined by a bridge that has no route out.

All of it lives in namespaces of this process's own, which `isolate` enters. So when the process
ends, however it does, the kernel removes every link, mount and process.
"""

import fcntl
import ipaddress
import os
import selectors
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path

from raycert.cluster.local import private_environment
from tests.cluster import rig

PROGRAMS = "unshare", "nsenter", "ip", "mount"
SUBNET = "192.0.2"  # reserved for examples, so no real machine has such an address
TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000  # from linux/if_tun.h


def isolate():
    """Start this program again, as the first process of new namespaces."""
    if os.getpid() == 1 and os.getenv("RAYCERT_ISOLATED"):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # a first process has no default
        return
    unshare = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    if not all(map(shutil.which, PROGRAMS)) or subprocess.run([*unshare, "true"]).returncode:
        sys.exit(f"This needs Linux's user namespaces, and the programs {', '.join(PROGRAMS)}.")
    if any(Path(path).resolve().is_relative_to("/tmp") for path in (__file__, sys.prefix)):
        sys.exit("Each host has a /tmp of its own, so raycert and Python must lie elsewhere.")
    os.execvpe("unshare", [*unshare, *sys.orig_argv], os.environ | {"RAYCERT_ISOLATED": "1"})


def ip(*commands, enter=()):
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    """This process is on it too, to look at the store."""

    def __init__(self, folder):
        self._folder, self._count = folder, 1
        ip("link add name switch up type bridge", f"address add {SUBNET}.1/24 dev switch")
        ip("link set lo up", "link add name detour up type bridge")
        # Or the bridge would change its own hardware address as links come and go.
        ip("link set switch address 02:00:00:00:00:01")
        self._detour = _Detour()

    def add_host(self, name):
        self._count += 1
        return Host(name, f"{SUBNET}.{self._count}", self._folder / name)

    @contextmanager
    def disturbed(self, host, delay):
        """The host's packets arrive `delay` seconds late, each way. With None they are dropped.

        It is entered once a packet of the host's has met with that.
        """
        self._detour.begin(host.address, delay)
        ip(f"link set {host.name} master detour")
        try:
            rig.until(lambda: self._detour.packets, f"a packet from or to {host.name}")
            yield
        finally:
            ip(f"link set {host.name} master switch")


class Host:
    """It has its own address, name, /tmp and shared memory. Its home lies in that /tmp."""

    def __init__(self, name, address, disk):
        self.name, self.address = name, address
        self.folder = Path("/tmp", name)  # as the host sees it
        self._disk = disk
        self.outside(self.folder).mkdir(parents=True)
        private_environment(self.outside(self.folder))
        (disk / "hosts").write_text(f"127.0.0.1 localhost\n{address} {name}\n")
        (disk / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        script = (
            'mount --bind "$1" /tmp && mount -t tmpfs none /dev/shm && cd /etc && '
            "mount --bind /tmp/hosts hosts && mount --bind /tmp/resolv.conf resolv.conf && "
            'hostname "$2" && echo ready && exec sleep infinity'
        )
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", script, "sh", disk, name]
        self._holder = rig.Process(command, disk.with_suffix(".log"))
        self._holder.await_text("ready")
        self.enter = "nsenter", f"--target={self._holder.pid}", "--net", "--mount", "--uts"
        self.enter += "env", f"--chdir={self.folder}", f"HOME={self.folder}", "TMPDIR=/tmp"
        ip(
            f"link add name {name} type veth peer name eth0 netns {self._holder.pid}",
            f"link set {name} master switch up",
        )
        own = f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"
        ip(*own, enter=self.enter)

    def outside(self, path):
        """Where this process finds what the host has at `path`."""
        return self._disk / Path(path).relative_to("/tmp")


class _Detour:
    """Carries frames between the bridges `detour` and `switch`, late or never.

    Many kernels have no `tc netem`.
    """

    def __init__(self):
        self.begin("0.0.0.0", None)
        near, far = _tap("near", "detour"), _tap("far", "switch")
        self._ends = selectors.DefaultSelector()
        self._ends.register(near, selectors.EVENT_READ, far)
        self._ends.register(far, selectors.EVENT_READ, near)
        threading.Thread(target=self._carry, daemon=True).start()

    def begin(self, address, delay):
        self._address, self._delay = ipaddress.ip_address(address).packed, delay
        self.packets = 0

    def _carry(self):
        waiting = deque()
        while True:
            for end, _ in self._ends.select(waiting[0][0] - time.monotonic() if waiting else None):
                frame, delay = os.read(end.fd, 2**16), self._delay
                self.packets += self._address in (frame[26:30], frame[30:34])  # in IPv4's header
                if delay is not None:
                    waiting.append((time.monotonic() + delay, end.data, frame))
            while waiting and waiting[0][0] <= time.monotonic():
                os.write(*waiting.popleft()[1:])


def _tap(name, bridge):
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    ip(f"link set {name} master {bridge} up")
    return descriptor
