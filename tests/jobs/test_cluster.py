"""The same results on a real two-worker cluster on loopback as in one process."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import veilfit
from veilfit import InputError
from veilfit.errors import warn
from veilfit.jobs import cluster as cluster_module
from veilfit.privacy import labels
from veilfit.privacy.accountant import LabelAccountant
from veilfit.tables.source import open_source

distributed = pytest.importorskip("distributed")


@pytest.fixture
def address():
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def parts(make_people, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for number in range(3):
        make_people(150, number).to_csv(folder / f"{number}.csv", index=False)
    return folder


def test_tasks_in_the_threads_of_one_worker_each_keep_their_warnings():
    part, together = open_source({"a": [1]}).parts[0], threading.Barrier(4, timeout=30)

    def task(number, cells):
        together.wait()
        warn(f"from {number}")
        together.wait()

    with ThreadPoolExecutor(4) as pool:
        done = pool.map(lambda number: cluster_module._work(partial(task, number), part), range(4))
    assert [messages for _, messages, _ in done] == [[f"from {number}"] for number in range(4)]


def test_a_cluster(cli, address, parts, tmp_path, monkeypatch):
    """One test, so that the workers start once."""

    def protected(name, method, *words):
        cli(
            "protect",
            parts,
            "--label",
            "outcome",
            "--method",
            method,
            "--seed",
            "1",
            "-o",
            name,
            "--force",
            *words,
        )
        return [(tmp_path / path).read_bytes() for path in (f"{name}.key", f"{name}/data.csv")]

    there = ("--scheduler", address)
    for method in ("noise", "wavelet", "groups", "anonymize", "pca"):
        assert protected("there", method, *there) == protected("here", method), method

    cli("train", "here", "--classifier", "boost", "-o", "model")
    for verb in (["transform"], ["predict", "model"]):
        outputs = [tmp_path / f"{verb[0]}-{place}.csv" for place in ("here", "there")]
        for output, words in zip(outputs, [(), there], strict=True):
            cli(*verb, parts / "0.csv", "--key", "here.key", "-o", output, *words)
        assert outputs[0].read_bytes() == outputs[1].read_bytes()
    evaluate = ("evaluate", "model", parts, "--key", "here.key", "--json")
    assert cli(*evaluate, *there).stdout == cli(*evaluate).stdout

    synthetic = veilfit.protect(parts, label="outcome", method="synthetic", epsilon=50, scheduler=address)
    assert synthetic.table["age"].mean() == pytest.approx(veilfit.read_table(parts)["age"].mean(), abs=4)

    private = veilfit.train(parts, label="outcome", epsilon=50, scheduler=address)
    assert private.evaluate(parts).accuracy > 0.85

    def dying_once(marker, work, function, part):
        if part.file.path.name == "1.csv" and not marker.exists():
            marker.touch()
            os._exit(9)
        return work(function, part)

    # A worker dies in the pass that counts the labels: its task runs again, and noise is still drawn once.
    gather, draw, draws = labels.concatenate, LabelAccountant.laplace, []

    def gather_with_a_death(batches):
        with monkeypatch.context() as patch:
            patch.setattr(
                cluster_module, "_work", partial(dying_once, tmp_path / "died", cluster_module._work)
            )
            return gather(batches)

    monkeypatch.setattr(labels, "concatenate", gather_with_a_death)
    monkeypatch.setattr(LabelAccountant, "laplace", lambda *given: draws.append(given[2]) or draw(*given))
    classes = {"columns": {"outcome": {"categories": ["ill", "well"]}}}
    veilfit.protect(parts, label="outcome", method="groups", epsilon=1, schema=classes, scheduler=address)
    assert (tmp_path / "died").exists()
    (exact,) = draws
    assert (
        exact.sum(axis=0).tolist() == veilfit.read_table(parts)["outcome"].value_counts(sort=False).tolist()
    )

    with monkeypatch.context() as patch:
        patch.setattr(
            cluster_module, "_work", partial(dying_once, tmp_path / "died again", cluster_module._work)
        )
        assert protected("there", "pca", *there) == protected("here", "pca")
    assert (tmp_path / "died again").exists()

    with (parts / "2.csv").open("a") as stream:
        stream.write("1,2\n")
    with pytest.raises(InputError, match=r"2\.csv line 152 has 2 cells"):
        veilfit.protect(parts, label="outcome", method="pca", scheduler=address)


def test_an_address_where_no_scheduler_answers(people, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            veilfit.protect(
                people, label="outcome", method="pca", scheduler=f"127.0.0.1:{unused.getsockname()[1]}"
            )


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="reads the process's open files from /proc")
def test_local_workers_open_no_socket_and_name_a_part_that_they_cannot_see(parts, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")

    def sockets(_=None):
        links = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        # Standard input, output and error come from whatever started the tests.
        standard = {os.path.realpath(f"/proc/self/fd/{number}") for number in range(3)}
        return {link for link in links if "socket:" in link} - standard

    before = sockets()
    with cluster_module.connected(open_source(parts), "local") as source:
        assert list(source.runner(sockets, source.parts)) == [set()] * 3
        assert sockets() <= before
        # The part is gone after this process has looked at it, and before the worker does.
        monkeypatch.setattr(cluster_module, "_tasks", iter)
        (parts / "1.csv").unlink()
        with pytest.raises(InputError, match=r"A worker cannot see .*1\.csv"):
            list(source.runner(sockets, source.parts))
