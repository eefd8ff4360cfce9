"""Nothing silently becomes, or stops being, a sample or a gene."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genesieve as gs

SAMPLES = ["A1", "A2", "A3", "B1", "B2", "B3"]


def logs(samples=SAMPLES, genes=None, seed=0):
    """Samples x genes, with symbols in no order."""
    rng = np.random.default_rng(seed)
    letters = ["".join(rng.choice(list("ABCDEFGH"), 4)) for _ in range(150)]
    genes = genes or [f"{name}{i}" if i % 5 else f"{name}X{name}" for i, name in enumerate(letters)]
    values = rng.normal(7, 1.5, len(genes)) + rng.normal(0, 0.4, (len(samples), len(genes)))
    return pd.DataFrame(values.round(2), samples, genes)


@pytest.fixture
def read(write):
    def from_frame(frame, genes="rows", **options):
        return gs.read_expression(write("t.csv", frame.to_csv()), genes=genes, **options)

    return from_frame


def statistics(table):
    first, second = table.iloc[:, :3], table.iloc[:, 3:]
    t, p = stats.ttest_ind(first, second, axis=1)
    change, rng = first.mean(axis=1) - second.mean(axis=1), np.random.default_rng(1)
    return {
        "limma": {"logFC": change, "AveExpr": table.mean(axis=1), "t": t, "P.Value": p, "B": t**2},
        "deseq": {"baseMean": table.mean(axis=1), "log2FoldChange": change, "stat": t, "padj": p},
        "edger": {"logCPM": table.mean(axis=1) - 3},
        "summaries": {
            "Max": table.max(axis=1),
            "SD": table.std(axis=1),
            "mean_A": first.mean(axis=1),
        },
        "illumina": {f"{name}.Detection Pval": rng.random(len(t)) for name in SAMPLES},
        "genome": {"gene_start": rng.integers(1e4, 1e8, len(t)), "GC": rng.normal(48, 7, len(t))},
        "row numbers": {"Unnamed: 0": range(len(t)), "V1": range(1, 2 * len(t), 2)},
    }


@pytest.mark.filterwarnings("ignore:.*set aside.*'(Max|GC)'")
@pytest.mark.parametrize("kind", statistics(logs().T))
@pytest.mark.parametrize("genes", ["rows", "columns"])
def test_statistics_are_set_aside_and_recorded(read, kind, genes):
    extra = statistics(table := logs().T)[kind]
    mixed = table.assign(**extra)
    adata = read(mixed if genes == "rows" else mixed.T, genes)
    np.testing.assert_array_equal(adata.X, table.T)
    assert adata.uns["set_aside"]["name"].tolist() == adata.var.columns.tolist() == list(extra)


def test_samples_with_the_names_of_statistics_are_kept(read):
    table = logs(["Naive", "GC", "Total", "B", "SD", "Stat3 KO", "Pvalb"]).T
    adata = read(table)
    assert adata.obs_names.tolist() == table.columns.tolist()
    assert "set_aside" not in adata.uns


def test_setting_aside_what_could_be_a_sample_is_never_silent(read):
    table = logs().T
    with pytest.warns(UserWarning, match=r"set aside.*keep=\['Total'\]"):
        assert read(table.assign(Total=table.sum(axis=1))).n_obs == 6


def test_poor_samples_are_kept(read):
    table = logs().T
    table = table.assign(A2=table["A2"].to_numpy()[::-1], B1=2 ** table["B1"], B3=0)
    assert read(table).obs_names.tolist() == SAMPLES


def test_doubt_stops_and_either_argument_settles_it(read):
    table = logs().T
    table["Mittelwert"] = table.mean(axis=1)
    with pytest.raises(ValueError, match=r"annotations=\['Mittelwert'\].*keep=\['Mittelwert'\]"):
        read(table)
    assert read(table, annotations="Mittelwert").obs_names.tolist() == SAMPLES
    assert read(table, keep="mittel*").n_obs == 7
    with pytest.warns(UserWarning, match="set aside.*'Mittelwert'"):
        assert read(table, samples=pd.Series(list("aaabbb"), SAMPLES)).n_obs == 6
    with pytest.raises(ValueError, match="Did you mean 'Mittelwert'"):
        read(table, keep="Mitelwert")


def test_naming_a_column_does_not_remove_the_gene_of_that_name(read):
    table = logs().T.assign(GC=50.5)
    table.index = [*table.index[:70], "GC", *table.index[71:]]
    assert read(table, annotations="GC").shape == (6, 150)


def test_a_table_too_small_to_tell_stops(read):
    with pytest.raises(ValueError, match="'GC' may not be samples"):
        read(logs(["Naive", "GC", "Memory"]).T[:5])


@pytest.mark.parametrize(("first", "second"), [("_count", "_FPKM"), ("", ".tpm"), ("_roh", "_neu")])
def test_one_of_two_measures_must_be_chosen(read, first, second):
    counts = (2 ** logs().T).round()
    table = pd.concat([counts.add_suffix(first), (counts / 37).add_suffix(second)], axis=1)
    with pytest.raises(ValueError, match=f"measured as .*'{second[1:]}'.*measure"):
        read(table)
    np.testing.assert_array_equal(read(table, measure=second[1:]).X, counts.T / 37)
    sheet = pd.Series(list("aaabbb"), [name + first for name in SAMPLES])
    np.testing.assert_array_equal(read(table, samples=sheet).X, counts.T)
    assert read(table, keep="*").n_obs == 12


@pytest.mark.parametrize("kinds", [("{}_tumor", "{}_normal"), ("RAW_{}", "BMDM_{}")])
def test_conditions_are_no_measures(read, kinds):
    names = [kind.format(donor) for donor in ("P1", "P2", "P3") for kind in kinds]
    assert read(logs(names).T).obs_names.tolist() == names


DONORS = [f"S{i}" for i in range(24)]
RNG = np.random.default_rng(2)
SCORES = {
    "PANSS": RNG.integers(30, 120, 24),
    "FEV1": RNG.normal(80, 9, 24).round(2),
    "CRP": RNG.uniform(3, 9, 24).round(1),
    "PC1": RNG.normal(0, 5, 24).round(2),
    "risk index": RNG.normal(7, 1, 24).round(2),
}


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("at", [0, 150])
def test_a_score_among_the_genes_is_noticed(read, name, at):
    table = logs(DONORS)
    table.insert(at, name, SCORES[name])
    with pytest.raises(ValueError, match=f"'{name}' may not be genes"):
        read(table, "columns")
    assert read(table, "columns", annotations=name).obs[name].tolist() == SCORES[name].tolist()


def test_a_score_among_counts_is_noticed_by_its_place(read):
    counts = (2 ** logs(DONORS)).round()
    score = pd.DataFrame({"PANSS": SCORES["PANSS"]}, DONORS)
    for table in (score.join(counts.sort_index(axis=1)), score.assign(arm="x").join(counts)):
        with pytest.raises(ValueError, match="'PANSS' may not be genes"):
            read(table, "columns")


def sequenced(seed):
    """Overdispersed counts of libraries whose depths differ, with many acronyms among the names."""
    rng, means = np.random.default_rng(seed), 2 ** logs(DONORS, seed=seed) / 4
    return (means * rng.lognormal(0, 0.4, (24, 1))).map(rng.poisson)


@pytest.mark.parametrize(("name", "low", "high"), [("HAMD", 0, 40), ("GCS", 3, 16)])
@pytest.mark.parametrize("at", [0, 150])
def test_a_score_among_unsorted_counts_does_not_follow_the_depth(read, name, low, high, at):
    table = sequenced(low + at)
    assert read(table, "columns").shape == table.shape
    table.insert(at, name, np.random.default_rng(at).integers(low, high, 24))
    with pytest.raises(ValueError, match=f": '{name}' may not be genes"):
        read(table, "columns")


@pytest.mark.parametrize("name", ["RNA_snn_res.0.5", "HAMD_17", "leiden", "Alter"])
def test_a_word_is_noticed_in_a_small_panel(read, name):
    table = sequenced(0).iloc[:, :50].assign(**{name: np.arange(24) % 9})
    with pytest.raises(ValueError, match=f"'{name}' may not be genes"):
        read(table, "columns")


def test_means_of_groups_are_doubted_and_their_members_are_not(read):
    table = logs(["Liver", "Brain", "Lung", "Heart", "Skin", "Gut"]).T
    means = {"Control": table.iloc[:, :3].mean(axis=1), "Treated": table.iloc[:, 3:].mean(axis=1)}
    with pytest.raises(ValueError, match=": 'Control', 'Treated' may not be samples"):
        read(table.assign(**means))


def test_without_shared_gene_means_nothing_is_lost_or_let_in(read):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(7, 1, (150, 4)), logs().columns, ["Ann", "Bob", "Eve", "Joe"])
    with pytest.raises(ValueError, match=": 'p', 'q' may not be samples"):
        read(table.assign(p=rng.random(150), q=rng.random(150)))
    with pytest.raises(ValueError, match="'CHR_1', 'CHR_2' may not be samples"):
        read(table.set_axis(["CHR_1", "CHR_2", "HC_1", "HC_2"], axis=1))


@pytest.mark.parametrize("ending", ["_norm", "_conf_lo"])
def test_a_rescaled_copy_of_the_samples_is_another_measure(read, ending):
    table = 2 ** logs().T
    with pytest.raises(ValueError, match=f"measured as .*'{ending[1:]}'"):
        read(table.join((1.1 * table).add_suffix(ending)))


@pytest.mark.parametrize("n_genes", [10, 150])
def test_counts_of_equal_depth_are_no_scores(read, n_genes):
    genes = ["ACTB", *logs().columns[1 : n_genes - 1], "GAPDH"]
    for seed in range(5):
        table = pd.DataFrame(np.random.default_rng(seed).poisson(50, (24, n_genes)), DONORS, genes)
        assert read(table, "columns").shape == table.shape


def test_a_short_trait_in_capitals_is_no_gene(read):
    assert read(logs().assign(RIN=[7.1, 6.25, 8, 7.5, 6, 7]), "columns").n_vars == 150


def test_the_only_gene_that_all_cells_have_is_kept(read):
    table = (logs() > 11).astype(int)
    table.iloc[:, 0] = [1, 2, 3, 1, 4, 2]
    assert read(table, "columns").shape == table.shape


def test_what_seurat_fetches_beside_the_genes_goes_to_obs(read, reloaded):
    about = pd.DataFrame({"seurat_clusters": np.arange(24) % 5, "UMAP_1": SCORES["PC1"]}, DONORS)
    adata = reloaded(read(about.join(logs(DONORS)), "columns"))
    assert adata.uns["set_aside"]["kept_in"].tolist() == ["obs", "obs"]
    assert adata.n_vars == 150
    assert adata.obs.to_dict() == about.to_dict()


@pytest.mark.parametrize("counts", [False, True])
def test_fly_genes_are_kept(read, counts):
    genes = ["run", "y", "rin", "os", "Act5C", *(f"CG{1000 + i}" for i in range(100))]
    table = (2 ** logs(DONORS, genes)).round() if counts else logs(DONORS, genes)
    adata = read(table.assign(age=SCORES["PANSS"]), "columns")
    assert adata.var_names.tolist() == genes


@pytest.mark.parametrize(
    "name", ["bulk_tcga_gbm", "leukemia_golub", "lymphoma_alizadeh", "sc_marrow_paul"]
)
def test_real_samples_and_genes_are_neither_lost_nor_doubted(read, real_data, name):
    adata = ad.read_h5ad(real_data / f"{name}.h5ad")[:8]
    table = adata[:, np.r_[:400, -400:0]].to_df().astype(float)
    table.index = ["Naive", "GC", "Memory", "FC", "SD", "CV", "Liver", "Total"]
    assert read(table.T).shape == read(table, "columns").shape == table.shape
