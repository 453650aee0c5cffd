"""Tables with a column for each feature, as spreadsheets and pandas save them."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from raycert import InputError
from raycert.data import csv_table, features_of, open_dataset, survey, table
from raycert.data.files import read_csv
from raycert.data.preparing import Preparer
from raycert.data.unlabelled import batches_in
from raycert.sweep.dataset import Dataset

X = [[34, 52000, 0.25], [51, 18500.5, 1.375], [29, 1200000, -0.5]]
FRAME = pd.DataFrame(X, columns=["age", "income", "ratio"]).assign(label=["yes", "no", "yes"])
CLEAN = FRAME.to_csv(index=False)
GERMAN = "age;income;ratio;label\n34;52.000;0,25;yes\n51;18.500,5;1,375;no\n29;1.200.000;-0,5;yes"


def opened(tmp_path, content, name="t.csv", **keys):
    if isinstance(content, pd.DataFrame):
        content.to_parquet(tmp_path / (name := "t.parquet"))
    else:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_dataset(Dataset(path=tmp_path / name, **keys))


def contents(examples):
    rows = [examples.read(at) for at in range(examples.size)]
    return [row.x.tolist() for row in rows], [row.label for row in rows]


FORMS = {
    "clean": CLEAN,
    "utf-16 with tabs": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "excel": f"\ufeffLoans, March\r\n\r\n{GERMAN}\r\n;;;\r\n",
    "details above": f"Exported,2026\nRows,3\n,,,\n{CLEAN}",
    "spaces in numbers": GERMAN.replace(".", "\N{NO-BREAK SPACE}").replace("-", "\N{MINUS SIGN}"),
    "thousands commas": CLEAN.replace("18500.5", '"18,500.5"').replace("52000.0", '"52,000"'),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "exponents": FRAME.to_csv(index=False, float_format="%+.6E"),
    "accountants' minus": CLEAN.replace("-0.5", "(0.5)"),
    "trailing minus": GERMAN.replace("-0,5", "0,5-"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "row numbers": FRAME.to_csv(),
    "row numbers twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "totals": f"{CLEAN}Total,1270500.5,1.125,\n",
    "totals under row numbers": f"{FRAME.to_csv()}Sum,114,1270500.5,1,2\nMean:,38,423500,0,1\n",
    "a title of two lines": f'"Loans, March\nUlm",,,\n{CLEAN}',
    "parquet": FRAME,
    "parquet with an index": FRAME.set_index(pd.Index([7, 3, 5], name="id")),
    "parquet of other types": FRAME.astype({"age": "uint8", "ratio": str, "label": "category"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(tmp_path, form):
    examples = opened(tmp_path, FORMS[form])
    assert contents(examples) == (X, [1, 0, 1])
    assert examples.storage.feature_names == ("age", "income", "ratio")
    assert examples.storage.class_names == ("no", "yes")


@pytest.mark.parametrize("content", [FRAME.assign(note="x").to_csv(), FRAME.assign(note="x")])
def test_x_picks_and_orders_the_features(tmp_path, content):
    (tmp_path / "map.json").write_text('{"yes": 0, "maybe": 1, "no": 2}')
    keys = {"x": ["Ratio", "age"], "y": "LABEL", "class_map": tmp_path / "map.json"}
    examples = opened(tmp_path, content, **keys)
    assert contents(examples) == ([[0.25, 34], [1.375, 51], [-0.5, 29]], [0, 2, 0])
    assert examples.storage.class_names == ("yes", "maybe", "no")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,label\nTRUE,TRUE\nfalse,TRUE\n", ([[1], [0]], [1, 1])),
        ("a;label\n1,5;2,0\n2;0\n", ([[1.5], [2]], [2, 0])),
        ("0,1,label\n0,1,y\n1,0,n\n1,1,y\n", ([[0, 1], [1, 0], [1, 1]], [1, 0, 1])),
        ("a,label\n1.234,b\n2.345,B\n", (np.float32([[1.234], [2.345]]).tolist(), [1, 0])),
    ],
)
def test_truth_values_and_numbers_as_names_and_labels(tmp_path, text, expected):
    assert contents(opened(tmp_path, text)) == expected


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (CLEAN.replace("18500.5", ""), {}, "row 3, column 'income': it is blank"),
        ("Loans\n\n" + CLEAN.replace("51", "old"), {}, "row 5, column 'age': 'old' is no"),
        *((CLEAN.replace("51", bad), {}, "row 3, column 'age'") for bad in ("nan", "1e99", "5%")),
        (FRAME.replace(51, np.nan), {}, r"row 1 \(counted from 0\), column 'age'"),
        (FRAME.assign(day=pd.Timestamp(0)), {}, "column 'day' .* not numbers"),
        (FRAME.assign(city="Ulm").to_csv(), {}, "column 'city'.*list the other features as 'x'"),
        ("a;label\n1.234;0\n20.000;1\n", {}, "row 2, column 'a': the mark in '1.234' may stand"),
        ('a,label\n7,0\n"1,234",1\n', {}, "row 3, column 'a': the mark in '1,234' may stand"),
        ("a;b;label\n1,5;2.5;0\n", {}, "'1,5' needs a decimal comma, but '2.5' in row 2, column"),
        ("a,label\n1,5,0\n", {}, "row 2: it has more than the table's 2 columns"),
        ("a,label\n1,x\n2,\n", {}, "row 3, column 'label': the label is blank"),
        ("a,label\n1,yes\n2,NA\n", {}, "row 3, column 'label': 'NA' looks like a missing label"),
        ("a,label\n1,0\n2,one\n", {}, "row 3, column 'label': the labels mix numbers and words"),
        ("a,label\n1,yes\n2,Yes\n", {}, "row 3, column 'label': 'Yes' is also spelled 'yes'"),
        ("a,label\n1,1\n2,-1\n", {}, "row 3, column 'label': the label -1 is no class index"),
        ("1,2,y\n3,4,n\n5,6,y\n", {}, "has no header"),
        ("1,2,y\n3,4,n\n5,6,n\n", {}, "has no header"),
        (f"7,8,9,no\n{CLEAN}", {}, "row 1: it holds numbers, but stands above the header in row 2"),
        (CLEAN * 2, {}, "row 5: the header stands here again"),
        ("a,label,b\n2,1,\n1,5,0,\n", {"x": ["a"]}, "row 3: it has more than the table's 3"),
        ("id,a,y\nA,1,0\nA total,1,0\n" + "B,1,0\n" * 4 + "Total,5,0", {}, "row 3.*subtotal"),
        (f"{CLEAN}Summe,1,2,no\n", {}, "row 5, column 'age': 'Summe' is no"),
        (f"{CLEAN}114,1270500,0.375,no\n", {}, "row 5: it holds the sums of the rows above"),
        ("y,a,b\nu,1,2\nv,3,4\nu,5,6\nTotal,9,12", {}, "row 5: it holds the sums"),
        (pd.concat([FRAME, FRAME.sum().to_frame().T]), {}, r"row 3 .*: it holds the sums"),
        ("x,y,label\n1,2,0\n", {}, "set 'y' to one of y, label"),
        ("a,a,label\n1,2,0\n", {}, "two columns called 'a'"),
        ("a,,label\n1,2,0\n", {}, "column 2 .* has no name"),
        (CLEAN, {"y": "lable"}, "no column 'lable': did you mean 'label'"),
        (CLEAN, {"x": ["age", "label"], "y": "label"}, "holds the labels"),
        (CLEAN, {"resize": 8}, "no meaning with a table"),
    ],
)
def test_refusals(tmp_path, content, keys, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, content, **keys)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_VALUES", 8)
    for content in (CLEAN, FRAME):
        with pytest.raises(InputError, match="limit of 8 values"):
            opened(tmp_path, content)
    monkeypatch.setattr(csv_table, "MAX_BYTES", 8)
    with pytest.raises(InputError, match="store it as Parquet"):
        opened(tmp_path, CLEAN)


def test_shards_are_one_table_and_a_copied_one_is_refused(tmp_path):
    FRAME[:1].astype({"age": int}).to_parquet(tmp_path / "0.parquet")
    FRAME[1:].iloc[:, ::-1].to_parquet(tmp_path / "1.parquet")
    spec = Dataset(path=tmp_path)
    assert contents(open_dataset(spec)) == (X, [1, 0, 1])
    FRAME[1:].to_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"1\.parquet.*2\.parquet"):
        survey(spec, open_dataset(spec), np.arange(5))


def test_deviations_are_those_of_the_whole_dataset(tmp_path):
    x = np.array([[1e7 - 2, 5], [1e7 + 2, 5.5]] * 3)
    np.savez(tmp_path / "x.npz", x=x, y=[0] * 6)
    spec = Dataset(path=tmp_path / "x.npz", units="std", limit=1)
    assert features_of(spec, open_dataset(spec)).deviations == (2, 0.25)


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "rows",
    [
        ['1,0,"5 inch', "2,1,a", "3,0,b"],
        ['1,0,"5 inch', "2,1,a", '3,0,6 inch"', "4,1,b"],
        ['1,0,"5 inch', '2,1,"a"', "3,0,b"],
        ['"1,0,a', '2,1,b"', "3,0,c"],
        ['1,0,"5 inch', *["2,1,a"] * 30_000],
    ],
)
def test_a_stray_quote_swallows_no_rows(tmp_path, rows, separator):
    text = "\n".join(["a,label,note", *rows]).replace(",", separator)
    with pytest.raises(InputError, match="line 2: a double quote"):
        opened(tmp_path, text, x=["a"])
    with pytest.raises(InputError, match="line 2: a double quote"):
        read_csv(str(tmp_path / "t.csv"))


@pytest.mark.parametrize(
    "text",
    [
        'a,note,label\n1,"late,\nthen paid",0\n2,5" disk,1\n',
        'a;note;label\n1;"x,\ny,\nz,\nw,";0\n2;"b" ;1\n',
        "note,a,label\naverage,1,0\naverage,2,1\n",
        "label,a\na,1\naverage,2\n",
    ],
)
def test_line_breaks_in_cells_and_words_like_totals_are_kept(tmp_path, text):
    assert contents(opened(tmp_path, text, x=["a"])) == ([[1], [2]], [0, 1])


def predicted_rows(tmp_path, text, names):
    (tmp_path / "new.csv").write_text(text)
    preparer = Preparer(Dataset(path="t.csv").as_read(is_table=True), (2,), names)
    ((_, x),) = batches_in(str(tmp_path / "new.csv"), preparer)
    return x.tolist()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Loans\n5,7\n1,0\n", ("0", "1")),
        ("label,1,0\n1,7,5\n0,0,1\n", ("0", "1")),
        ("5,7\n1,0\n", ("a", "b")),
        ("Loans\nu,v\n5,7\n1,0\n", None),
    ],
)
def test_new_rows_are_neither_added_nor_dropped(tmp_path, text, names):
    assert predicted_rows(tmp_path, text, names) == [[5, 7], [1, 0]]


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("0,1\n5,7\n", None, "row 1: it may be the header or an input"),
        ("0,1\n5,7\n", ("a", "b"), "row 1: it may be the header or an input"),
        ("1,0\n5,7\n", ("0", "1"), "row 1: it may be the header or an input"),
        ("NA,NA\n5,7\n", None, "row 1, column 1: 'NA' is no"),
        ("?,\n5,7\n", None, "row 1, column 1"),
        ("5,7,y\n1,0,n\n", None, "has 3 columns"),
        ('"1,2\n3,4"\n5,6\n7,8\n', None, "line 1: a double quote"),
    ],
)
def test_a_first_row_in_doubt_is_refused(tmp_path, text, names, message):
    with pytest.raises(InputError, match=message):
        predicted_rows(tmp_path, text, names)


def surveyed(tmp_path, frame, **keys):
    examples = opened(tmp_path, frame, **keys)
    return survey(Dataset(path="t.parquet"), examples, np.arange(examples.size))


def drawn(rows, values):
    x = np.random.default_rng(0).integers(values, size=(rows, 3))
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(label=x[:, 0] % 2)


@pytest.mark.parametrize("values", [2, 1000])
@pytest.mark.parametrize("rows", [100, 130, 150])
def test_a_table_that_repeats_as_a_block_is_refused(tmp_path, values, rows):
    with pytest.raises(InputError, match=r"row 50 .* repeats its first 50 rows"):
        surveyed(tmp_path, pd.concat([drawn(50, values)] * 3)[:rows])


def test_copied_rows_are_reported_and_those_equal_by_chance_are_not(tmp_path):
    for values in (1, 2, 5, 10, 1000):
        assert surveyed(tmp_path, drawn(500, values)).copies is None
    frame = drawn(100, 1000)
    copies = surveyed(tmp_path, pd.concat([frame, frame[20:50]])).copies
    assert copies.startswith("30 of the 130 rows are exact copies of others (example 100 repeats")
    assert surveyed(tmp_path, pd.concat([drawn(100, 4)] * 2).sort_values(["a", "b", "c"])).copies


def test_guesses_are_told(tmp_path):
    frame = drawn(20, 1000).assign(loanID=7, n=range(20), paid=0)
    columns, ids = surveyed(tmp_path, frame).remarks
    assert "from 'label', and the features from 'a', 'b', 'c', 'loanID', 'n', 'paid'" in columns
    assert ids.startswith("'loanID', 'n' may only number the rows")
    stated = {"x": ["a", "b"], "y": "label"}
    assert surveyed(tmp_path, frame, **stated).remarks == ()
    (std,) = surveyed(tmp_path, frame, units="std", **stated).remarks
    assert "deviations from the 20 rows" in std
    (codes,) = surveyed(tmp_path, frame.assign(a=3e7, b=2**24 + 1), fixed="b", **stated).remarks
    assert "as in the fixed 'b':" in codes
    assert "totals from row 5 on are left out" in surveyed(tmp_path, FORMS["totals"]).remarks[1]


@pytest.mark.parametrize("name", ["x", "Input"])
def test_a_parquet_column_named_as_the_input_is_the_whole_input(tmp_path, name):
    frame = pd.DataFrame({"id": [7, 8], name: np.uint8([51, 255]), "weight": 3.0, "y": [1, 0]})
    examples = opened(tmp_path, frame)
    assert contents(examples) == (np.float32([[0.2], [1]]).tolist(), [1, 0])
    assert examples.storage.feature_names is None
    assert f"'{name}' alone, without 'id', 'weight'" in surveyed(tmp_path, frame).remarks[0]
    file = str(tmp_path / "t.parquet")
    ((_, x),) = batches_in(file, Preparer(Dataset(path=file), (1,)))
    assert x.tolist() == contents(examples)[0]


def test_rows_in_memory_are_raw_values_found_by_name():
    preparer = Preparer(Dataset(path="t.csv", bounds=[0, 1]), (2,), ("a", "b"))
    frame = pd.DataFrame({"b": [0, 1], "a": [1, 1]})
    rows = [namedtuple("Row", "b a")(0, 1), frame.iloc[1]]
    records = frame.to_records()
    forms = rows, [*frame.itertuples()], [row for _, row in frame.iterrows()], records, [*records]
    for form in (*forms, np.uint8([[1, 0], [1, 1]]), [np.uint8([1, 0]), np.uint8([1, 1])]):
        assert preparer.inputs(form).tolist() == [[1, 0], [1, 1]]
    assert preparer.inputs(rows[0]).tolist() == [[1, 0]]
    with pytest.raises(InputError, match="row 0 of the table does not name its values"):
        preparer.inputs([[1, 0], *rows])
