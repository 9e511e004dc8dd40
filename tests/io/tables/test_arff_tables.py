import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pgm_discrim as pgd
from pgm_discrim.io.tables import arff as arff_tables

WEKA = r"""% As Weka writes it after Discretize.

@relation 'people-weka.filters.unsupervised.attribute.Discretize-B3'

@attribute 'body \% fat' {'\'(-inf-20.5]\'','\'(20.5-60]\'','\'(60-inf)\''}
@attribute note string
@attribute dose numeric
@attribute visits integer
@attribute seen date 'yyyy-MM-dd'
@attribute town {'New York',Zoë,'a,b',007}

@data
'\'(20.5-60]\'','it\'s, 5\% ok',1.5,2,2024-03-01,'New York'
% A comment.
'\'(-inf-20.5]\'',?,?,3,?,Zoë
?,007,2,4,2024-03-02,007
"""
BINS = ["'(-inf-20.5]'", "'(20.5-60]'", "'(60-inf)'"]
CLEAN = pd.DataFrame(
    {
        "body % fat": pd.Categorical([BINS[1], BINS[0], None], BINS),
        "note": ["it's, 5% ok", np.nan, "007"],
        "dose": [1.5, np.nan, 2],
        "visits": [2, 3, 4],
        "seen": ["2024-03-01", np.nan, "2024-03-02"],
        "town": pd.Categorical(["New York", "Zoë", "007"], ["New York", "Zoë", "a,b", "007"]),
    }
)
SMALL = "@relation r\n@attribute x numeric\n@attribute a {p,q}\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "rows").write_bytes(content if isinstance(content, bytes) else content.encode())
        return pgd.read_table(path, **options)

    return read


FORMS = {
    "weka": WEKA,
    "capitals and tabs": WEKA.replace("@attribute ", "@ATTRIBUTE\t").replace("@relation ", "@RELATION\t"),
    "spaces": WEKA.replace("{", "{ ").replace("}", " } % states").replace(",2,", ", 2, ").replace(",Zoë", " , Zoë"),
    "a range": WEKA.replace("numeric", "REAL [0, 10]"),
    "windows": WEKA.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": WEKA.encode("utf-16"),
    "gzip": gzip.compress(WEKA.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_equal_the_clean_table(read, form):
    assert_frame_equal(read(FORMS[form]), CLEAN)


def test_sparse_rows_fractions_and_no_rows(read):
    assert read(SMALL + "{0 2}\n{1 q}\n{}\n").to_dict("list") == {"x": [2, 0, 0], "a": ["p", "q", "p"]}
    assert read(SMALL.replace("numeric", "integer") + "2.5,p\n")["x"].tolist() == [2.5]
    assert read(SMALL).shape == (0, 2)


def test_blocks_join_up_and_gaps_can_be_named(read, monkeypatch):
    monkeypatch.setattr(arff_tables, "_BLOCK_CELLS", 1)
    table = read(SMALL + "".join(f"{i},p\n" for i in range(40)) + "-999,q\n", missing_values=["-999", "q"])
    assert_frame_equal(table, pd.DataFrame({"x": [*range(40), np.nan], "a": pd.Categorical(["p"] * 40 + [None])}))


def test_a_text_column_with_a_block_of_gaps_is_text(read, monkeypatch):
    monkeypatch.setattr(arff_tables, "_BLOCK_CELLS", 1)
    table = read(SMALL.replace("numeric", "string") + "?,p\n" * 16 + "007,p\n")
    assert table["x"].fillna("").tolist() == [""] * 16 + ["007"]


STATES = ",".join(f"s{i}" for i in range(200))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SMALL + "1,p\n\n1,r\n", "line 7: a value is not among"),
        (SMALL + "1,p\n5%\n", "line 6: the row does not have one value for each of the 2"),
        (SMALL + "1,p\nx,p\n", "line 6: 'x' is not a number"),
        (SMALL + "1,p,{2}\n", "line 5: the row has a weight"),
        (SMALL + "1,'p\n", "line 5: the row is not a list"),
        (SMALL.replace("@data\n", ""), "line 3: the header does not run"),
        (SMALL.replace(" a ", " x "), "line 3: the attribute 'x' is declared twice"),
        (SMALL.replace("numeric", "relational"), "line 2: .*Relational attributes are not read"),
        (SMALL.replace("p,q}", STATES), "line 3: an attribute needs"),
        (SMALL.replace("p,q", STATES + ",New York") + "1,New York\n", "line 5: .*quotes around any"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_files_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(pgd.FileError, match=f"rows, {message}"):
        read(content)


def test_the_extra_and_its_package_are_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "arff", None)
    with pytest.raises(pgd.MissingExtraError, match=r"'arff' extra.*pip install liac-arff$"):
        read(WEKA)
