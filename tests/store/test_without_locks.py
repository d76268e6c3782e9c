"""On a file system that answers every lock with an error, as Lustre and NFS can."""

import errno
import fcntl
import gc
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time

import pytest

import affectline
from affectline.config.project_file import read_project_file
from affectline.errors import AffectlineError
from affectline.maintenance.remove_garbage import collect_garbage
from affectline.outputs.export.folder import replace_export
from affectline.store import leases
from affectline.store.random_access import idle_copies
from affectline_assets.launch import run_project
from plugin_projects import write_level_project
from sandbox import computed

pytestmark = pytest.mark.slow


def refuse(code):
    def lock(*_):
        raise OSError(code, os.strerror(code))

    return lock


@pytest.fixture(autouse=True)
def no_flock(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refuse(errno.ENOSYS))


@pytest.fixture
def study(tmp_path):
    return write_level_project(tmp_path / "study")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_run_finishes(study, monkeypatch, code):
    monkeypatch.setattr(fcntl, "flock", refuse(code))
    outcome = run_project(read_project_file(study))
    assert (outcome.errors, computed(outcome)) == ([], {"level": 4})
    assert not list(study.rglob(".leases/*"))


def test_the_databases_move_to_where_sqlite_can_lock_them(study, tmp_path, monkeypatch, caplog):
    def lockf(file, mode):
        if file.name.startswith(str(study)):
            refuse(errno.ENOSYS)()

    monkeypatch.setattr(fcntl, "lockf", lockf)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "local"))
    assert not run_project(read_project_file(study), only=["samples"]).errors
    assert (len(list(tmp_path.glob("local/*/history/runs.db"))), list(study.rglob("*.db"))) == (1, [])
    assert "`dagster_home`" in caplog.text


def test_gc_keeps_the_copies_that_a_torch_dataset_reads(study):
    run_project(file := read_project_file(study))
    first, second = (affectline.open(study).torch_dataset("lab", ["level"]) for _ in range(2))
    if not (child := os.fork()):
        del first, second
        gc.collect()
        os._exit(0)
    os.waitpid(child, 0)
    del first
    gc.collect()
    collect_garbage(file)
    assert (len(list(study.rglob("*.rows"))), idle_copies(study)) == (1, [])
    assert second[2]["level.level"] == 3
    del second
    gc.collect()
    collect_garbage(file)
    assert not list(study.rglob("*.rows"))


def test_one_export_at_a_time_writes_to_a_folder(tmp_path):
    def export():
        return replace_export(tmp_path / "out", "lab", ["npy"], ["a"])

    with pytest.raises(AffectlineError, match="Another export"), export(), export():
        pass
    assert not (tmp_path / "out").exists()
    with export() as new:
        (new / "a").touch()
    assert (tmp_path / "out/a").exists()


def test_holders_take_turns(tmp_path):
    from affectline.store.locks import locked

    (counter := tmp_path / "counter").write_text("0")

    def count():
        for _ in range(3):
            with (tmp_path / "lock").open("a") as lock, locked(lock):
                before = int(counter.read_text())
                time.sleep(0.02)
                counter.write_text(str(before + 1))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counter.read_text() == "12"


def test_a_killed_holder_counts_no_longer_here_and_until_it_lapses_elsewhere(tmp_path):
    from affectline.store.locks import locked

    def take():
        with (tmp_path / "lock").open("a") as lock, locked(lock, wait=False):
            return next(tmp_path.glob(".leases/*")).name.partition("+")[0]

    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        role = take()
    (tmp_path / f".leases/{role}+{ended.pid}+a+{socket.gethostname()}").touch()
    take()
    (far := tmp_path / f".leases/{role}+{ended.pid}+a+node9").touch()
    with pytest.raises(BlockingIOError):
        take()
    os.utime(far, (0, time.time() - leases.LAPSES_AFTER_S - 1))
    take()
    assert not list(tmp_path.glob(".leases/*"))
