"""Tables with a column for each feature, as spreadsheets and pandas save them."""

import numpy as np
import pandas as pd
import pytest

from raycert import InputError
from raycert.data import csv_table, features_of, open_dataset, survey, table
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
