"""`ray start` for a worker node that stays on loopback.

Ray starts a worker node only with its multi-node switch on. It then swaps 127.0.0.1 for the
address that leads to a public DNS server, so this tells it the node's address itself.
"""

import os

SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"

if __name__ == "__main__":
    os.environ[SWITCH] = "1"
    from ray._private import services
    from ray.scripts.scripts import main

    os.environ[SWITCH] = "0"  # for the node's own processes
    services.get_node_ip_address = lambda address=None: "127.0.0.1"
    main()
