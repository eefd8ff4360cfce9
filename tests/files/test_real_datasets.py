import hashlib
import os
import shutil
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import genesieve as gs
from genesieve.datasets import _upstream

pooch = pytest.importorskip("pooch")
rdata = pytest.importorskip("rdata")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the network: the files that can be downloaded, by address."""
    files = {}

    def download(url, output_file, _):
        if url not in files:
            raise ConnectionError("no network")
        shutil.copy(files[url], output_file)

    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: download)
    return files


@pytest.fixture
def small_shipp(tmp_path, monkeypatch):
    """A small file that is pinned in place of the real one, and an empty cache."""
    path, registry = tmp_path / "upstream.RData", tmp_path / "registry.txt"
    x = pd.DataFrame({"V1": [1.0, 2.0], "V2": [-3.0, 4.0]})
    rdata.write_rda(path, {"shipp": {"x": x, "y": pd.Categorical(["FL", "DLBCL"])}})
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    registry.write_text(f"shipp.RData {checksum} https://example.invalid/shipp\n")
    monkeypatch.setattr(_upstream, "REGISTRY", registry)
    monkeypatch.setenv("GENESIEVE_DATA_DIR", str(tmp_path / "cache"))
    return path


def test_a_set_is_downloaded_once(small_shipp, server):
    server["https://example.invalid/shipp"] = small_shipp
    gs.datasets.lymphoma_shipp()
    server.clear()
    adata = gs.datasets.lymphoma_shipp()
    assert adata.X.tolist() == [[1, -3], [2, 4]]
    assert adata.obs["label"].to_dict() == {"S1": "FL", "S2": "DLBCL"}


def test_without_a_network_the_error_says_what_to_put_where(small_shipp, tmp_path):
    with pytest.raises(OSError, match=r"https://example\.invalid/shipp") as caught:
        gs.datasets.lymphoma_shipp()
    place = tmp_path / "cache" / "shipp.RData"
    assert str(place) in str(caught.value)
    shutil.copy(small_shipp, place)
    assert gs.datasets.lymphoma_shipp().shape == (2, 2)


def test_a_file_with_another_checksum_is_neither_read_nor_replaced(small_shipp, server, tmp_path):
    server["https://example.invalid/shipp"] = small_shipp
    own = tmp_path / "cache" / "shipp.RData"
    own.parent.mkdir()
    own.write_text("my own")
    with pytest.raises(OSError, match="wrong checksum"):
        gs.datasets.lymphoma_shipp()
    assert own.read_text() == "my own"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match="'datasets' extra"):
        gs.datasets.colon_alon()


def test_unknown_versions_are_refused():
    with pytest.raises(ValueError, match="12600 or 6033"):
        gs.datasets.prostate_singh(6000)
    with pytest.raises(ValueError, match="'published', 'range'"):
        gs.datasets.brain_markers("final")


@pytest.fixture
def local_copy():
    folder = Path(os.environ.get("GENESIEVE_DATA_DIR", "missing"))
    names = [line.split()[0] for line in _upstream.REGISTRY.read_text().splitlines()[1:]]
    if not all((folder / name).exists() for name in names):
        pytest.skip("no local copy of the upstream files; set GENESIEVE_DATA_DIR to their folder")


@pytest.mark.parametrize(
    ("loader", "options", "file"),
    [
        ("colon_alon", {}, "colon_alon"),
        ("leukemia_golub", {}, "leukemia_golub"),
        ("lymphoma_alizadeh", {}, "lymphoma_alizadeh"),
        ("lymphoma_shipp", {}, "lymphoma_shipp"),
        ("prostate_singh", {}, "prostate_singh_12600"),
        ("prostate_singh", {"n_genes": 6033}, "prostate_singh_6033"),
        ("srbct_khan", {}, "srbct_khan"),
        ("pbmc3k", {}, "sc_pbmc3k"),
        ("pbmc_sorted_zheng", {}, "sc_pbmc_sorted_zheng"),
        ("kang_ifnb", {}, "sc_kang_ifnb"),
        ("brain_darmanis", {}, "sc_brain_darmanis"),
        ("rosmap", {}, "bulk_rosmap_markerpen"),
        ("blood_sdy420", {}, "bulk_blood_sdy420"),
        ("marrow_paul", {}, "sc_marrow_paul"),
        ("interneurons_tasic", {}, "sc_interneurons_tasic"),
        ("pancreas_panc8", {}, "sc_pancreas_panc8"),
        ("blood_kidney", {}, "bulk_blood_kidney"),
        ("mix_shenorr", {}, "mix_shenorr_gse19830"),
    ],
)
def test_loaders_agree_with_separately_converted_files(
    local_copy, real_data, loader, options, file
):
    ours, theirs = getattr(gs.datasets, loader)(**options), ad.read_h5ad(real_data / f"{file}.h5ad")
    assert (type(ours.X), ours.X.dtype) == (type(theirs.X), np.float32)
    assert abs(ours.X - theirs.X).max() == 0
    assert ours.uns["scale"] == theirs.uns["scale"]
    for a, b in ((ours.obs, theirs.obs), (ours.var, theirs.var)):
        assert a.to_csv() == b.to_csv().replace("<NA>", "")


@pytest.mark.parametrize(
    "file",
    [
        "cohorts_tb",
        "cohorts_breast",
        "cohorts_glioma",
        "cohorts_stemcells",
        "bulk_pbmc_newman",
        "bulk_retina_guo",
    ],
)
def test_loaders_agree_with_files_that_were_filtered_and_rounded(local_copy, real_data, file):
    ours = getattr(gs.datasets, file.removeprefix("bulk_"))()
    theirs = ad.read_h5ad(real_data / f"{file}.h5ad")
    np.testing.assert_allclose(ours[:, theirs.var_names].X, theirs.X, atol=0.01)
    pd.testing.assert_frame_equal(ours.obs, theirs.obs[ours.obs.columns], check_categorical=False)


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        ("published", "published_markers"),
        ("range", "markers_range"),
        ("refined", "refined_markers"),
    ],
)
def test_brain_markers_agree_with_separately_converted_files(local_copy, real_data, kind, file):
    table = pd.read_csv(real_data / "brain_markers" / f"markerpen_{file}.csv")
    assert (
        gs.datasets.brain_markers(kind) == table.groupby("cell_type")["symbol"].agg(list).to_dict()
    )
