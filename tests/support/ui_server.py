"""`affectline ui` in a process of its own, and the GraphQL calls that its pages make."""

import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial

import psutil

import processes
from processes import is_alive

# A run goes through four processes, any of which may be slow to start on a busy machine.
PATIENCE_S = 500
# Longer than the time between two of the sensor's looks.
QUIET_S = 8
eventually = partial(processes.eventually, seconds=PATIENCE_S)

_ASSETS = "{ assetNodes { assetKey { path } staleStatus } }"
_LAUNCH = """mutation {
  launchRun(executionParams: {selector: {
    repositoryLocationName: "affectline", repositoryName: "__repository__", jobName: "affectline_run"
  }}) { ... on LaunchRunSuccess { run { id } } }
}"""
_TERMINATE = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"
_SENSOR = """{
  repositoryLocationName: "affectline", repositoryName: "__repository__", sensorName: "observe_sources"
}"""
_LOOKS = f"""{{ sensorOrError(sensorSelector: {_SENSOR}) {{
  ... on Sensor {{ sensorState {{ ticks(limit: 3) {{ status timestamp }} }} }}
}} }}"""


class Server:
    def __init__(self, process, port):
        self.process = process
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)["data"]

    def staleness(self):
        nodes = self.ask(_ASSETS)["assetNodes"]
        return {"/".join(node["assetKey"]["path"]): node["staleStatus"] for node in nodes}

    def unsynced(self):
        return {key for key, state in self.staleness().items() if state != "FRESH"}

    @contextmanager
    def not_observing(self):
        """Holds the UI in the moment before it has noticed a change."""
        found = self.ask(f"{{ sensorOrError(sensorSelector: {_SENSOR}) {{ ... on Sensor {{ id }} }} }}")

        def stays_stopped():
            """A look that has begun goes on, and a busy daemon can begin one more after the stop."""
            self.ask("mutation($id: String) { stopSensor(id: $id) { __typename } }", **found["sensorOrError"])
            looks = json.dumps(self.ask(_LOOKS))
            time.sleep(QUIET_S)
            return "STARTED" not in looks and looks == json.dumps(self.ask(_LOOKS))

        try:
            eventually(stays_stopped)
            yield
        finally:
            self.ask(f"mutation {{ startSensor(sensorSelector: {_SENSOR}) {{ __typename }} }}")

    def launch(self):
        return self.ask(_LAUNCH)["launchRun"]["run"]["id"]

    def terminate(self, run_id):
        self.ask(_TERMINATE, id=run_id)


@contextmanager
def serve(root):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen(
        [sys.executable, "-m", "affectline_cli", "ui", "-p", root, "--port", str(port)],
        stdin=subprocess.DEVNULL,
        # As for `affectline ui &` in a script.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
    )
    try:
        server = Server(process, port)
        eventually(server.staleness)
        yield server
    finally:
        family = [process, *process.children(recursive=True)]
        process.terminate()
        with suppress(TimeoutError):
            eventually(lambda: not any(map(is_alive, family)), seconds=90)
        survivors = list(filter(is_alive, family))
        for survivor in survivors:
            survivor.kill()
        process.wait()
    assert not survivors


def hang_a_decoder(ancestor):
    """Suspends the first decoder that starts below a process. Returns it and the process of its run."""
    deadline_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline_s:
        for child in ancestor.children(recursive=True):
            with suppress(psutil.Error):
                if "affectline.runners.decoder_process" in child.cmdline():
                    child.suspend()
                    return child, child.parent()
        time.sleep(0.1)
    raise TimeoutError
