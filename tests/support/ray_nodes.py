"""Two Ray nodes that stay on loopback. Prints the head's address, and stops them when its input closes.

python ray_nodes.py FOLDER
"""

import os
import sys

# The second keeps Ray from looking for a route to the internet in order to learn its own address.
SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def main(folder):
    os.environ.update(SETTINGS)
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):
        def start_api_server(self, **options):
            """Even without a dashboard or statistics, this process would ask the clouds' metadata servers."""

    def start(**options):
        parameters = RayParams(
            node_ip_address="127.0.0.1",
            temp_dir=folder,
            num_cpus=1,
            # Only a number, for Ray to hand out.
            num_gpus=1,
            object_store_memory=80 * 2**20,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            min_worker_port=0,
            max_worker_port=0,
            node_manager_port=0,
            dashboard_agent_listen_port=None,
            **options,
        )
        return QuietNode(parameters, head=not options)

    head = start()
    start(gcs_address=head.gcs_address)
    print(head.gcs_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1])
