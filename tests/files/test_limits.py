"""Input that is too large, files that AnnData will not write again, and a closed terminal."""

import signal

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import genesieve as gs
from genesieve._core import memory
from genesieve.cli import main
from genesieve.cli._signals import interruptible
from genesieve.io import _text

ROWS = b"gene,a,b\n" + b"TP53,1,2\n" * 2**19


@pytest.mark.parametrize("read", [gs.read_expression, gs.read_markers])
@pytest.mark.parametrize(
    ("limit", "content", "cause"),
    [
        ("MOST_BYTES", ROWS, "the most that is read"),
        ("MOST_LINES", ROWS * 3, "1,048,576 lines"),
        ("LONGEST_LINE", ROWS.replace(b"\n", b","), "a line is over 1 MiB"),
    ],
    ids=["bytes", "lines", "line"],
)
def test_limits_are_met_before_the_end_is_read(write, monkeypatch, read, limit, content, cause):
    monkeypatch.setattr(_text, limit, 2**20)
    path = write("large.csv.gz", content)
    path.write_bytes(path.read_bytes()[:-8])  # reading to the end would be another error
    with pytest.raises(ValueError, match=cause):
        read(path)


def test_what_would_not_fit_when_unpacked_is_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**26)
    with pytest.raises(MemoryError, match=r"large\.csv\.gz needs about .* sparse \.h5ad"):
        gs.read_expression(write("large.csv.gz", ROWS))
    with h5py.File(tmp_path / "large.h5ad", "w") as store:
        store.create_dataset("X", (2**15, 2**15), "f8", compression="gzip")
    with pytest.raises(MemoryError, match=r"8\.0 GiB.*backed"):
        gs.read_expression(tmp_path / "large.h5ad")


@pytest.mark.parametrize(
    ("membership", "job", "name"),
    [
        ("0::/slurm/job_7/step_0/task_0", "slurm/job_7", "memory.max"),
        (
            "5:cpu:/other\n4:memory:/slurm/job_7/step_0",
            "memory/slurm/job_7",
            "memory.limit_in_bytes",
        ),
        ("0::/hidden/from/the/container", ".", "memory.max"),
    ],
)
def test_the_guard_sees_the_cgroup_of_the_job(tmp_path, write, monkeypatch, membership, job, name):
    (tmp_path / job / "step_0").mkdir(parents=True)
    write(f"{job}/step_0/{name}", "max\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", write("membership", membership))
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available() > 2**20
    write(f"{job}/{name}", f"{2**20}\n")
    assert memory.available() == 0


@pytest.mark.parametrize("option", [[], ["--on-disk"]])
def test_files_of_seuratdisk_and_pandas_3_keep_their_results(tmp_path, option):
    adata = ad.AnnData(np.random.default_rng(0).normal(size=(20, 30)))
    adata.obs["y"] = pd.Categorical(list("ab") * 10)
    adata.var["symbol"] = pd.array([None, *(f"G{i}" for i in range(29))], dtype="string")
    adata.raw = adata
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "data.h5ad")
    with h5py.File(tmp_path / "data.h5ad", "r+") as store:
        store["raw/var"].attrs["column-order"] = ["_index"]
    words = ["select", f"{tmp_path}/data.h5ad", "--groupby", "y", "--n-genes", "5", "--quiet"]
    assert main([*words, "--n-bootstraps", "2", *option, "--out", f"{tmp_path}/out"]) == 0
    assert len(gs.get.panel_df(gs.read_expression(tmp_path / "out/results.h5ad"))) == 5


def test_a_closed_terminal_interrupts_the_run_unless_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with interruptible():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        signal.signal(signal.SIGHUP, lambda *_: None)
        with pytest.raises(KeyboardInterrupt), interruptible():
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
