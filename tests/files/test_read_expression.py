import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import genesieve as gs

GENES, SAMPLES = ["TP53", "NA", "CD3D", "RPL13"], ["Zoé", "b", "c"]
VALUES = [[1.5, 0, 1200.25, 7], [2.5, 3, 4, -8], [0.125, 6, 5, 9]]
BODY = "TP53,1.5,2.5,0.125\nNA,0,3,6\nCD3D,1200.25,4,5\nRPL13,7,-8,9\n"
CLEAN = "gene,Zoé,b,c\n" + BODY
TABS = CLEAN.replace(",", "\t")
FRAME = pd.DataFrame(np.array(VALUES), SAMPLES, GENES)

SAME_VALUES = {
    "clean.csv": CLEAN,
    "tabs.TSV": TABS,
    "tabs_misnamed.csv": TABS,
    "zipped.txt.gz": TABS,
    "bars.txt": CLEAN.replace(",", "|"),
    "aligned.txt": CLEAN.replace(",", "   "),
    "decimal_commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "decimal_commas_quoted.csv": FRAME.T.to_csv(decimal=","),
    "thousands.tsv": TABS.replace("1200.25", "1,200.25"),
    "thousands_german.tsv": TABS.replace(".", ",").replace("1200", "1.200"),
    "typographic.tsv": TABS.replace("-8", "−8").replace("1200", "1\u202f200"),
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "windows_1252.csv": CLEAN.encode("cp1252"),
    "unicode_text.txt": TABS.replace("\n", "\r\n").encode("utf-16"),
    "text_named.xls": TABS,
    "packed_unnamed.tsv": gzip.compress(TABS.encode()),
    "stray_quotes.tsv": FRAME.T.assign(note=['"open', "x", 'shut"', "z"]).to_csv(
        sep="\t", quoting=3
    ),
    "stray_quote.tsv": FRAME.T.assign(note=["a", '"open', "b", "c"]).to_csv(sep="\t", quoting=3),
    "mac.csv": CLEAN.replace("\n", "\r").replace("é", "e\u0301"),
    "blank_rows.csv": "\n" + CLEAN.replace("\n", "\n,,,\n  \n"),
    "titles.csv": "Table 1: expression, log scale\nYear,2024\n\n" + CLEAN + "Source: our lab\n",
    "padded_title.csv": "sep=,\nExpression,,,\n" + CLEAN.replace("gene", ""),
    "comments.csv": "# one, two, three, four\n#" + CLEAN.replace("NA,", "# half way\nNA,"),
    "margin.csv": "Expression\n" + "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "one_short.csv": "Zoé,b,c\n" + BODY,
    "one_short_titled.csv": "Expression\nZoé,b,c\n" + BODY,
    "write_table.txt": '"Zoé" "b" "c"\n' + BODY.replace(",", " ").replace("TP53", '"TP53"'),
    "row_numbers.csv": FRAME.T.rename_axis("Symbol").reset_index().to_csv(),
    "names_last.csv": FRAME.T.assign(gene=GENES).to_csv(index=False),
    "across.csv": FRAME.to_csv(),
    "across_gene_corner.csv": FRAME.rename_axis("Gene").to_csv(),
    "across_annotated.csv": FRAME.assign(Age=[50, 61, 47], group=list("ttn"), batch=1).to_csv(),
    "annotated.csv": FRAME.T.assign(
        Description="a, b", EntrezGeneID=[1, 2, 3, 4], gene_length=9, chr=["1", "2", "3", "X"]
    ).to_csv(),
    "annotation_rows.csv": "gene,Zoé,b,c\ntissue,t,t,n\nbatch,1,2,1\n" + BODY + "Total,9,9,9\n",
    "htseq.csv": CLEAN.replace("RPL13", "no_feature,5,5,5\nRPL13") + "__ambiguous,1,1,1\n",
    "tcga.csv": "Hybridization REF,Zoé,b,c\ngene_id,count,count,count\n" + BODY,
    "no_symbol.csv": FRAME.T.rename(index={"CD3D": ""})
    .assign(gene_id=GENES)
    .to_csv(index_label="symbol"),
    "version_2.gct": "#1.2\n4\t3\n"
    + FRAME.T.assign(Description=7)[["Description", *SAMPLES]].to_csv(sep="\t"),
}


def assert_clean(adata):
    pd.testing.assert_frame_equal(adata.to_df(), FRAME, check_exact=True)


@pytest.mark.parametrize("name", SAME_VALUES)
def test_variations_read_like_the_clean_file(write, name):
    assert_clean(gs.read_expression(write(name, SAME_VALUES[name])))


def test_workbook_reads_like_the_clean_file(workbook, write):
    table = [["Gene", *SAMPLES], *([gene, *FRAME[gene]] for gene in GENES)]
    rows = [["Expression"], [], *([None, *row] for row in table)]
    path = workbook(Notes=[["Read me"]], Data=rows)
    assert_clean(gs.read_expression(path))
    assert_clean(gs.read_expression(f"{write('book.xlsx.gz', path.read_bytes())}::Data"))


def test_packing_is_told_by_the_content(tmp_path, write):
    (tmp_path / "unpacked.csv.gz").write_text(CLEAN, encoding="utf-8")
    assert_clean(gs.read_expression(tmp_path / "unpacked.csv.gz"))
    ad.AnnData(FRAME).write_h5ad(tmp_path / "a.h5ad")
    assert_clean(gs.read_expression(write("a.h5ad.gz", (tmp_path / "a.h5ad").read_bytes())))


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_anndata_files(tmp_path, write, suffix):
    path = tmp_path / f"data.{suffix}"
    getattr(ad.AnnData(FRAME), f"write_{suffix}")(path)
    sheet = write("sheet.csv", "id,dose\nc,3\nb,2\nZoé,1\n")
    adata = gs.read_expression(path, samples=sheet)
    assert adata.obs["dose"].tolist() == [1, 2, 3]
    assert_clean(adata)


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", ",,", "|.", " ."]),
    quoting=st.sampled_from([0, 1, 2]),
    genes=st.sampled_from(["rows", "columns"]),
    missing=st.sampled_from(["NA", "nan", "null"]),
)
def test_what_pandas_writes_comes_back_exactly(
    tmp_path_factory, seed, shape, dialect, quoting, genes, missing
):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-20, 20, shape)
    values[1:, 1:][rng.random(shape)[1:, 1:] < 0.2] = np.nan
    odd = ['5" end', "a,b", "é;è", "007", "x y", "#9"]
    frame = pd.DataFrame(values, rng.permutation(odd)[: shape[0]], ["nan", *odd[:5]][: shape[1]])
    path = tmp_path_factory.mktemp("table") / "table.txt"
    table = (frame.T if genes == "rows" else frame).rename_axis("id")
    table.to_csv(path, sep=dialect[0], decimal=dialect[1], quoting=quoting, na_rep=missing)
    read = gs.read_expression(path, genes=genes).to_df()
    pd.testing.assert_frame_equal(read, frame, check_exact=True)


@pytest.mark.parametrize("separator", [",", "|", " "])
@pytest.mark.parametrize("name", ["é;è", "#9"])
def test_a_tiny_table_whose_names_hold_another_separator(write, separator, name):
    text = f"id a;b c\n{name} 1.5 2\n".replace(" ", separator)
    read = gs.read_expression(write("table.txt", text), genes="columns").to_df()
    assert read.to_dict("index") == {name: {"a;b": 1.5, "c": 2}}


def test_annotations_are_kept_with_their_types(write, reloaded):
    text = SAME_VALUES["annotation_rows.csv"].replace("tissue", "tissue/site")
    adata = reloaded(gs.read_expression(write("table.csv", text)))
    expected = {"tissue_site": ["t", "t", "n"], "batch": [1, 2, 1], "Total": [9, 9, 9]}
    assert adata.obs.to_dict("list") == expected


def test_an_unknown_numeric_annotation_can_be_named(write):
    path = write("table.csv", FRAME.T.assign(mappability=0.5).to_csv())
    adata = gs.read_expression(path, annotations="Mappability")
    assert_clean(adata)
    assert adata.var["mappability"].tolist() == [0.5] * 4


def test_feature_counts(write):
    text = (
        '# Program:featureCounts v2.0.3; Command:"featureCounts" "-a" "x.gtf" \n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tbam/a.sorted.bam\tbam/b.sorted.bam\n"
        "u\t1\t10\t90\t+\t81\t5\t6\nv\t2;2\t1;50\t9;70\t-;-\t30\t7\t8\n"
    )
    sheet = write("sheet.csv", "sample,arm\nb,drug\na,control\n")
    adata = gs.read_expression(write("counts.txt", text), samples=sheet)
    assert adata.X.tolist() == [[5, 7], [6, 8]]
    assert adata.var["Length"].tolist() == [81, 30]
    assert adata.obs.to_dict("list") == {"sample": ["a", "b"], "arm": ["control", "drug"]}


GCT = "#1.3\n2\t2\t1\t1\nid\tsymbol\t1\t2\nmass\tna\t70\t80\n10\tA\t1\t2\n11\tB\t3\t4\n"
SERIES = (
    '!Series_title\t"A 5" study, of two"\n\n'
    '!Sample_title\t"first"\t"second"\n!Sample_geo_accession\t"GSM1"\t"GSM2"\n'
    '!Sample_characteristics_ch1\t"age: 50"\t"disease: tumor: late"\n'
    '!Sample_characteristics_ch1\t"disease: none"\t""\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n"1_at"\t1.5\tnull\n"2_at"\t3\t4\n'
    "!series_matrix_table_end\n"
)


def test_gct_with_annotations_of_both_axes(write):
    adata = gs.read_expression(write("data.gct", GCT))
    assert adata.to_df().to_dict("index") == {"1": {"10": 1, "11": 3}, "2": {"10": 2, "11": 4}}
    assert (adata.obs["mass"].tolist(), adata.var["symbol"].tolist()) == ([70, 80], ["A", "B"])


def test_geo_characteristics_are_read_by_name(write):
    adata = gs.read_expression(write("GSE1_series_matrix.txt.gz", SERIES))
    np.testing.assert_array_equal(adata.X, [[1.5, 3], [np.nan, 4]])
    np.testing.assert_array_equal(adata.obs["age"], [50, np.nan])
    assert adata.obs["disease"].to_dict() == {"GSM1": "none", "GSM2": "tumor: late"}
    assert adata.obs["title"].tolist() == ["first", "second"]


def test_orientation_comes_from_names_or_the_sheet_but_never_from_shape(write):
    path = write("table.csv", ",u,v\n" + "".join(f"CD{i},{i},2\n" for i in range(500)))
    with pytest.raises(ValueError, match="genes='rows' or genes='columns'"):
        gs.read_expression(path)
    assert gs.read_expression(path, genes="columns").shape == (500, 2)
    sheet = pd.DataFrame({"arm": ["a", "b"]}, index=["v", "u"])
    assert gs.read_expression(path, samples=sheet).obs["arm"].to_dict() == {"u": "b", "v": "a"}


@pytest.mark.parametrize("mark", [",", "."])
def test_a_mark_that_could_group_thousands_must_be_stated(write, mark):
    path = write("table.tsv", f"gene\ta\tb\nu\t1{mark}234\t56\n")
    with pytest.raises(ValueError, match=f"line 2: the mark in '1{mark}234'.*decimal="):
        gs.read_expression(path)
    assert gs.read_expression(path, decimal=mark).X[0, 0] == 1.234
    assert gs.read_expression(path, decimal=",.".replace(mark, "")).X[0, 0] == 1234


def test_three_decimals_throughout_are_not_thousands(write):
    text = (FRAME.abs() % 5 + 1).to_csv(sep=";", decimal=",", float_format="%.3f")
    pd.testing.assert_frame_equal(
        gs.read_expression(write("t.csv", text)).to_df(), FRAME.abs() % 5 + 1
    )


def test_repeated_genes_and_dates_are_reported_and_kept(write):
    path = write("table.csv", "gene,a,b\n1-Mar,1,2\n1-Mar,3,4\nTP53,5,6\n")
    with pytest.warns(UserWarning, match="'1-Mar'") as caught:
        adata = gs.read_expression(path)
    assert [("dates" in str(w.message), "repeated" in str(w.message)) for w in caught] == [
        (True, False),
        (False, True),
    ]
    assert adata.var_names.tolist() == ["1-Mar", "1-Mar", "TP53"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", BODY, "no header"),
        ("t.csv", 'gene,note,a\nu,"x,1\nv,y,2\nw,z",3\n', "line 2: a quotation mark"),
        ("t.csv", CLEAN.replace("NA,", "NA,1,").replace(",4,", ","), "line 3: this row has 5"),
        ("t.csv", FRAME.to_csv(index=False), "no column names the rows"),
        ("t.csv", "gene,a,b\nu,1,2\n" + "v,ND,2\n" * 30, "line 3: 'ND' in column 'a'"),
        ("t.csv", CLEAN.replace(",4,", ",<0.5,"), "line 4: '<0.5' in column 'b'"),
        ("t.csv", CLEAN.replace("1.5", "#DIV/0!"), "line 2: '#DIV/0!' in column 'Zoé'"),
        ("t.csv", "gene,a,b\nu,1,5 TPM\nv,2,6 TPM\n", "line 2: '5 TPM' in column 'b'"),
        ("t.tsv", TABS.replace("2.5", "2,5"), "line 2: '2,5' in column 'b'"),
        ("t.csv", CLEAN[:-3], "line 5: this row has 3 of 4 cells"),
        ("t.csv", CLEAN.replace("NA,", "NA,1,"), "line 3: this row has 5 cells"),
        ("t.csv", "gene,a,b\n" + BODY, "line 2: this row has 4 cells"),
        ("t.csv", CLEAN.replace("NA,", ","), "line 3: this row has no name"),
        ("t.csv", CLEAN.replace(",b,", ",,"), "column 3 holds values but has no name"),
        ("t.csv", CLEAN.replace(",b,", ",c,"), "sample names 'c' are repeated"),
        ("t.csv", bytes(range(256)), "not text"),
        ("t.csv", "sample,arm\nS1,drug\nS2,control\n", "no row holds numbers"),
        ("t.gct", GCT.rpartition("11\t")[0], "line 2: 2 genes and 2 samples are announced"),
        ("t.txt", SERIES.rpartition('"2_at"')[0], "ends before its table does"),
        ("t.txt", SERIES.partition('"1_at"')[0] + "!series_matrix_table_end", "supplementary"),
        ("t.h5ad", CLEAN, "cannot be read as AnnData"),
        ("t.rds", CLEAN, "format is not read"),
    ],
)
def test_faults_are_named(write, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        gs.read_expression(write(name, text))


def test_a_truncated_gzip_file_is_refused(tmp_path):
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode())[:-10])
    with pytest.raises(ValueError, match="not a whole gzip file"):
        gs.read_expression(path)


def test_a_fault_far_down_a_large_table_is_found(write):
    rows = [f"gene{i}," + ",".join(["1.5"] * 100) for i in range(6000)]
    rows[5432] = rows[5432].replace("1.5", "l.5", 1)
    header = "gene," + ",".join(f"s{i}" for i in range(100))
    with pytest.raises(ValueError, match=r"line 5,434: 'l\.5' in column 's0'"):
        gs.read_expression(write("table.csv", "\n".join([header, *rows])))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_digits_missing_words_and_longer_numbers_mix(write, separator, decimal):
    spelled = {"0": 0, "7": 7, "10": 10, "-3": -3, f"2{decimal}5": 2.5}
    spelled |= dict.fromkeys(["", "NA", "null", "nan"], np.nan)
    cells = np.random.default_rng(0).choice(list(spelled), (40, 9))
    lines = [["gene", *(f"S{j}" for j in range(9))], *([f"G{i}A", *r] for i, r in enumerate(cells))]
    adata = gs.read_expression(write("t.csv", "\n".join(map(separator.join, lines))), keep="*")
    np.testing.assert_array_equal(adata.X.T, [[spelled[cell] for cell in row] for row in cells])
