"""Time `read_expression` against pandas, and the command line from a fresh process."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd
from harness import seconds, table

import genesieve as gs


def expression(n_genes, n_samples):
    values = np.random.default_rng(0).gamma(2, 2, (n_genes, n_samples)).round(4)
    genes = pd.Index([f"gene{j}" for j in range(n_genes)], name="gene")
    return pd.DataFrame(values, genes, [f"sample{i}" for i in range(n_samples)])


def cpu_seconds(*calls, repeat=3):
    """The least CPU time of each call, taking turns so that they share the machine's moods."""
    times = [
        [timeit(call, timer=time.process_time, number=1) for call in calls] for _ in range(repeat)
    ]
    return np.min(times, axis=0).tolist()


def reading(folder):
    large, path = expression(20_000, 1000), folder / "table.csv"
    cases = {
        "decimals": (large, {}),
        "counts": ((large**3).astype(int), {}),
        "decimal commas": (large, {"sep": ";", "decimal": ","}),
        "2% empty cells": (large.mask(large > 11.7), {}),
        "genes across": (large.T, {}),
        "100 cells, 98% zeros": ((large.iloc[:, :100] // 11.7).astype(int), {}),
        "100 samples": (large.iloc[:, :100], {}),
        "12 samples": (large.iloc[:, :12], {}),
        "workbook of 30 samples": (large.iloc[:, :30], None),
    }
    for name, (frame, dialect) in cases.items():
        if dialect is None:
            frame.to_excel(path := folder / "table.xlsx")
            rival = partial(pd.read_excel, path, index_col=0, engine="openpyxl")
        else:
            frame.to_csv(path, **dialect)
            rival = partial(pd.read_csv, path, index_col=0, **dialect)
        ours, theirs = cpu_seconds(partial(gs.read_expression, path), rival)
        yield {"table": name, "genesieve (s)": ours, "pandas (s)": theirs, "ratio": ours / theirs}


def commands(folder):
    data = expression(20_000, 100)
    data.to_csv(folder / "data.csv")
    pd.DataFrame({"arm": ["a", "b"] * 50}, data.columns).to_csv(folder / "sheet.csv")
    cases = {
        "python -c 'import anndata'": "-c __import__('anndata')",
        "genesieve select --help": "-m genesieve select --help",
        "genesieve select, 20,000 x 100 CSV": "-m genesieve select data.csv --samples sheet.csv "
        "--groupby arm --threads 1 --out panel",
        "genesieve demo": "-m genesieve demo --threads 1 --out demo",
    }
    for name, line in cases.items():
        command = [sys.executable, *line.split()]
        run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        yield {"command": name, "seconds": seconds(run, 2)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        table("Reading 20,000 genes, of 1,000 samples unless stated", list(reading(Path(name))))
        table("The command line, with kernels cached", list(commands(Path(name))))
