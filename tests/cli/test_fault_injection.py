"""The short version of benchmarks/chaos.py."""

import random
import resource
import signal
import time

import pytest

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.updater_setup import open_updater
from affectline.maintenance.remove_garbage import collect_garbage
from affectline.maintenance.verify import verify_store
from fault_injection import Run, features, index_of, parts, write_corpus, write_project
from generated_media import truncate

pytestmark = pytest.mark.slow

SAMPLES = 1000
SAMPLE_S = 0.05


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_the_features_after_every_mishap_are_those_of_a_clean_run(tmp_path, monkeypatch):
    table = write_corpus(tmp_path / "corpus", SAMPLES)
    clean = write_project(tmp_path / "clean", table)
    monkeypatch.setenv("SAMPLE_S", "0")
    with open_updater(ProjectState.of(read_project_file(clean), writable=True)) as updater:
        updater.update_features("d", ["spectrum"])
    root = write_project(tmp_path / "first", table, tmp_path / "store")

    with Run(root, SAMPLE_S) as run:
        run.wait_until(lambda: parts(root))
        time.sleep(random.uniform(0, 1))
        for decoder in run.decoders():
            decoder.suspend()
        run.kill()
        assert not run.survivors()
        # Counted, not timed: each sample is at least SAMPLE_S of work, the first part's included.
        stored = index_of(root).counts()["stored"]
        assert 0 < stored * SAMPLE_S / len(parts(root)) <= 10
        assert run.lost * SAMPLE_S <= 10
    # The killed run holds nothing up.
    collect_garbage(read_project_file(root))

    write_project(root, table, tmp_path / "store", decode_deadline_s=2)
    with Run(root, SAMPLE_S / 2) as run:
        run.wait_until(lambda: run.done)
        # Only one that has been at work, because one that hangs while it starts is given two minutes.
        run.signal_decoders(signal.SIGSTOP, [max(run.decoders(), key=lambda own: own.cpu_times().user)])
        run.signal_decoders(signal.SIGSEGV)
        # Every write to a file now fails, as on a full disk.
        run.process.rlimit(resource.RLIMIT_FSIZE, (0, 0))
        assert run.finish()[0] == 1
        assert "and run again" in run.messages[-1]
        assert not any("Traceback" in line for line in run.messages), run.messages
        assert not run.survivors()
    assert not index_of(root).contents.failed

    truncate(cut := parts(root)[0])
    write_project(root, table, tmp_path / "store")
    other = write_project(tmp_path / "second", table, tmp_path / "store")
    with Run(root, 0.002) as first, Run(other, 0.002) as second:
        for run in (first, second):
            assert run.finish()[0] == 0, run.messages
            assert not run.survivors()
    assert features(root) == features(other) == features(clean)
    assert [damage.path for damage in verify_store(read_project_file(root)).damaged] == [cut]
    collect_garbage(read_project_file(root))
    assert len(parts(root)) == 1
    assert features(root) == features(other) == features(clean)
