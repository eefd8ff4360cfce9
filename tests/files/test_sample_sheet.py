import numpy as np
import pandas as pd
import pytest

import genesieve as gs

TABLE = "gene,01,2-b,End\nu,1,2,3\nv,4,5,6\n"
SHEET = "sample,arm,rin\nEnd,None,9\n01,traité,7.5\n2-b,NA,8\n"


@pytest.fixture
def read(write):
    def with_sheet(sheet, table=TABLE, **options):
        samples = write("sheet.csv", sheet) if isinstance(sheet, str) else sheet
        return gs.read_expression(write("table.csv", table), samples=samples, **options)

    return with_sheet


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        "\ufeffSamples of 2024\nOwner,Lab 3\n\n" + SHEET.replace("\n", "\r\n"),
        SHEET.replace(",", ";").replace(".", ","),
        SHEET.replace(",", " , "),
        SHEET.replace("sample,", ""),
        SHEET.replace("sample,", ","),
        SHEET.replace("sample,", "Échantillon,"),
        "arm,rin,Sample ID\nNone,9,End\ntraité,7.5,01\n,8,2-b\n",
        ",sample,arm,rin\n0,End,None,9\n1,01,traité,7.5\n2,2-b,NA,8\n",
        pd.DataFrame({"arm": ["None", "traité", None], "rin": [9, 7.5, 8]}, ["End", "01", "2-b"]),
    ],
)
def test_the_sheet_is_joined_by_name(read, sheet):
    adata = read(sheet)
    assert adata.obs_names.tolist() == ["01", "2-b", "End"]
    assert adata.obs.columns.tolist() == ["arm", "rin"]
    assert adata.obs["rin"].tolist() == [7.5, 8, 9]
    assert adata.obs["arm"].dropna().to_dict() == {"01": "traité", "End": "None"}


def test_names_that_r_changed_still_match(read):
    adata = read(SHEET, TABLE.replace("01,2-b", "X01,X2.b"))
    assert adata.obs["sample"].to_dict() == {"X01": "01", "X2.b": "2-b", "End": "End"}


def test_numeric_names_are_not_joined_to_row_numbers(read):
    adata = read(",sample,arm\n1,3,c\n2,1,a\n3,2,b\n", "gene,1,2,3\nu,1,2,3\n")
    assert adata.obs["arm"].tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="no column holds"):
        read(pd.DataFrame({"arm": ["a", "b"]}), "gene,0,1\nu,1,2\n")


def test_samples_down_the_rows_are_found_in_any_column(read):
    table = "patient,code,u,v\np,01,1,4\np,2-b,2,5\nq,End,3,6\n"
    adata = read(SHEET, table)
    np.testing.assert_array_equal(adata.X, [[1, 4], [2, 5], [3, 6]])
    assert adata.obs[["patient", "rin"]].to_numpy().tolist() == [["p", 7.5], ["p", 8], ["q", 9]]


def test_a_label_is_not_taken_for_a_header(read):
    adata = read("arm,code\ncase,01\ncontrol,2-b\ncase,End\n")
    assert adata.obs["arm"].tolist() == ["case", "control", "case"]


def test_rows_that_are_no_samples_do_not_change_the_types(read):
    with pytest.warns(UserWarning, match="not in the data: 'unit'"):
        assert read(SHEET + "unit,text,score\n").obs["rin"].tolist() == [7.5, 8, 9]


def test_codes_keep_their_zeros(read):
    adata = read("sample,donor,kit\n01,1.1,007\n2-b,1.10,7\nEnd,2,7\n")
    assert adata.obs.to_dict("list") == {"donor": ["1.1", "1.10", "2"], "kit": ["007", "7", "7"]}


def test_missing_and_repeated_samples_are_named(read):
    with pytest.raises(ValueError, match=r"missing 1 .* '01'\. .* unmatched rows for '1'"):
        read(SHEET.replace("01", "1"))
    with pytest.raises(ValueError, match="repeats the samples '01'"):
        read(SHEET + "01,other,1\n")
    with pytest.warns(UserWarning, match="not in the data: 'extra'"):
        assert read(SHEET + "extra,other,1\n").obs["arm"].cat.categories.size == 2


def test_unlisted_samples_can_be_left_out(read):
    adata = read(SHEET.replace("01,traité,7.5\n", ""), only_listed=True)
    assert adata.to_df()["u"].to_dict() == {"2-b": 2, "End": 3}


def test_rival_name_columns_must_be_chosen_from(read):
    sheet = "tumor,partner\n01,2-b\n2-b,End\nEnd,01\n"
    with pytest.raises(ValueError, match=r"'tumor', 'partner'.*sample_column"):
        read(sheet)
    assert read(sheet, sample_column="Partner").obs["tumor"].tolist() == ["End", "01", "2-b"]


def test_labels_that_differ_in_case_are_reported(read):
    with pytest.warns(UserWarning, match="look alike.*'Tumor', 'tumor'"):
        read("sample,arm\n01,tumor\n2-b,Tumor\nEnd,normal\n")


def test_table_and_sheet_in_one_workbook(workbook):
    path = workbook(
        Data=[["gene", 1, 2], ["u", 0.1, 0.2]], Samples=[["id", "arm"], [2, "b"], [1, "a"]]
    )
    adata = gs.read_expression(f"{path}::Data", samples=f"{path}::Samples")
    assert adata.obs["arm"].to_dict() == {"1": "a", "2": "b"}


def test_a_series_is_a_sheet_of_one_column(read):
    arm = pd.Series({"End": "c", "01": "a", "2-b": "b"}, name="arm")
    assert read(arm).obs.to_dict("list") == {"arm": ["a", "b", "c"]}
    assert read(arm.rename(None)).obs.to_dict("list") == {"group": ["a", "b", "c"]}


@pytest.mark.parametrize("word", ["[Not Available]", "[Not Evaluated]", "[Unknown]", "'--"])
def test_what_tcga_writes_for_no_answer_is_missing(read, word):
    obs = read(f"sample,ER,age\n01,Positive,{word}\n2-b,{word},50\nEnd,Negative,61\n").obs
    assert obs["ER"].dropna().to_dict() == {"01": "Positive", "End": "Negative"}
    np.testing.assert_array_equal(obs["age"], [np.nan, 50, 61])


@pytest.mark.parametrize("names", ["GSM2,GSM1", "second,first"])
def test_a_geo_series_matrix_describes_a_table_of_counts(read, names):
    series = (
        '!Series_title\t"x"\n!Sample_title\t"first"\t"second"\n'
        '!Sample_geo_accession\t"GSM1"\t"GSM2"\n!Sample_characteristics_ch1\t"arm: a"\t"arm: b"\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n"u"\t1\t2\n!series_matrix_table_end\n'
    )
    adata = read(series, f",{names}\nu,1,2\nv,3,4\n")
    assert adata.var_names.tolist() == ["u", "v"]
    assert adata.obs["arm"].tolist() == ["b", "a"]


@pytest.mark.parametrize("word", ["not applicable", "n.a.", "?", ".", "#VALUE!"])
def test_other_words_for_missing_and_underscores_for_spaces(write, word):
    data = write("e.csv", "gene,wt_1,wt_2\nACTB,1,2\n")
    obs = gs.read_expression(data, samples=write("s.csv", f"id,ER\nwt 2,{word}\nwt 1,-\n")).obs
    assert obs["ER"].cat.categories.tolist() == ["-"]
    assert obs["ER"].isna().tolist() == [False, True]
