import numpy as np
import pytest

import genesieve as gs

COUNTS = {"liver": [10, 0, 300], "s2": [25, 7, 100]}
GENES = ["ENSG1", "ENSG2", "ENSG3"]
STAR = "N_unmapped\t9\t9\t9\nN_noFeature\t5\t900\t5\n"
# The file's name, what precedes the genes, a gene's row, and what follows.
TOOLS = {
    "salmon": (
        "{}/quant.sf",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n",
        "{g}\t500\t333.2\t{n}.5\t{n}.000",
        "",
    ),
    "kallisto": (
        "{}/out/abundance.tsv",
        "target_id\tlength\teff_length\test_counts\ttpm\n",
        "{g}\t500\t333\t{n}\t{n}.5",
        "",
    ),
    "rsem": (
        "{}.genes.results",
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n",
        "{g}\tT1,T2\t500.00\t333.20\t{n}.00\t{n}.50\t1.25",
        "",
    ),
    "star": ("{}_ReadsPerGene.out.tab", STAR, "{g}\t{n}\t40\t50", ""),
    "star, second strand": ("{}_ReadsPerGene.out.tab", STAR, "{g}\t400\t1\t{n}", ""),
    "htseq": ("{}.htseq.counts.gz", "", "{g}\t{n}", "__no_feature\t70\n"),
    "featurecounts": (
        "{}.txt",
        "# Program\nGeneid\tChr\tStart\tEnd\tStrand\tLength\tx.bam\n",
        "{g}\t1\t5\t9\t+\t5\t{n}",
        "",
    ),
    "gdc": (
        "{}.rna_seq.augmented_star_gene_counts.tsv",
        "# model\ngene_id\tgene_name\tunstranded\tstranded_first\tstranded_second"
        "\ttpm_unstranded\nN_unmapped\t\t9\t9\t9\t\n",
        "{g}\tX{g}\t{n}\t40\t50\t{n}.5",
        "",
    ),
}


@pytest.fixture
def study(tmp_path, write):
    def written_by(tool):
        name, head, row, foot = TOOLS[tool]
        for sample, counts in COUNTS.items():
            rows = [row.format(g=g, n=n) + "\n" for g, n in zip(GENES, counts, strict=True)]
            (tmp_path / name.format(sample)).parent.mkdir(parents=True, exist_ok=True)
            yield write(
                name.format(sample), head + "".join(rows[:: -1 if sample == "s2" else 1]) + foot
            )

    return lambda tool: list(written_by(tool))


@pytest.mark.parametrize("tool", TOOLS)
def test_a_folder_or_list_is_one_study(study, write, tmp_path, tool):
    paths, sheet = study(tool), write("sheet.txt", "sample,arm\ns2,b\nliver,a\n")
    for given in (tmp_path, paths):
        adata = gs.read_expression(given, samples=sheet)
        assert adata.to_df().T.to_dict("list") == COUNTS
        assert (adata.var_names.tolist(), adata.obs["arm"].tolist()) == (GENES, ["a", "b"])


@pytest.mark.parametrize("tool", ["salmon", "kallisto", "rsem", "gdc"])
def test_another_measure_can_be_chosen(study, tool):
    paths, expected = study(tool), np.array([*COUNTS.values()]) + 0.5
    np.testing.assert_array_equal(gs.read_expression(paths, measure="TPM").X, expected)
    np.testing.assert_array_equal(gs.read_expression(paths[0], measure="TPM").X, expected[:1])
    with pytest.raises(ValueError, match="Choose one with measure"):
        gs.read_expression(paths, measure="RPM")


@pytest.mark.parametrize("tool", ["salmon", "rsem", "star", "htseq"])
def test_one_file_is_not_several_samples(study, tool):
    with pytest.raises(ValueError, match=r"holds one sample.*folder"):
        gs.read_expression(study(tool)[0])


def test_files_that_do_not_belong_together_are_refused(study, write):
    paths = study("htseq")
    with pytest.raises(ValueError, match=r"other\.txt has other genes"):
        gs.read_expression([*paths, write("other.txt", "ENSG1\t5\nENSG9\t3\n")])
    with pytest.raises(ValueError, match="not the table of one sample"):
        gs.read_expression([*paths, write("all.txt", "gene\ta\tb\nENSG1\t5\t6\n")])
    with pytest.raises(ValueError, match="the same name"):
        gs.read_expression([*paths, paths[0]])


@pytest.mark.parametrize(
    ("ending", "columns"),
    [
        ("isoforms.results", "expected_count\tTPM\tIsoPct"),
        ("txt", "FPKM\tFPKM_conf_lo\tFPKM_conf_hi"),
        ("txt", "raw_count\tscaled_estimate\tlength"),
    ],
)
def test_by_products_of_a_tool_are_no_samples(write, ending, columns):
    for name, count in (("a", 3), ("b", 4)):
        path = write(f"{name}.{ending}", f"transcript_id\t{columns}\nT1\t{count}\t0.5\t99\n")
    assert gs.read_expression(path.parent).to_df().to_dict() == {"T1": {"a": 3, "b": 4}}
