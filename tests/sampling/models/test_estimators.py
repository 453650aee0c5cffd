"""scikit-learn, XGBoost and LightGBM vote as their own `predict` does."""

import pickle

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from raycert.errors import InputError
from raycert.sampling.models import state_digest

FEATURES = ("age", "net income", "debt")
X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
TABLE = pd.DataFrame(X.astype(float), columns=FEATURES)
BINARY, THREE = (X[:, 0] > X[:, 1]).astype(int), X.argmax(1)
WORDS = np.array(["high", "low", "none"])


@pytest.fixture
def votes(load, tmp_path):
    """Of a model or its file, on a dataset whose columns come in the opposite order."""

    def of(model, features=FEATURES[::-1], **keys):
        if not isinstance(model, str):
            joblib.dump(model, tmp_path / "model.joblib", compress=1)
            model, keys = "model.joblib", {"allow_pickle": True, **keys}
        classifier = load((3,), build=tmp_path / model, features=features, **keys)
        return classifier(torch.from_numpy(X[:, ::-1].copy())).argmax(1).numpy()

    return of


def by_name():
    scaled = make_column_transformer((StandardScaler(), ["net income", "age"]))
    return make_pipeline(scaled, LogisticRegression())


@pytest.mark.parametrize(
    "make",
    [
        by_name,
        lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.9),
        lambda: RandomForestClassifier(4, random_state=0, n_jobs=-1),
        lambda: xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        lambda: lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
    ],
)
def test_a_pickled_estimator_gets_its_columns_by_name(votes, make):
    model = make().fit(TABLE, BINARY)
    assert (votes(model) == model.predict(TABLE)).all()


@pytest.mark.parametrize(
    ("classes", "names", "numbers"),
    [
        (WORDS, ("high", "low", "none"), [0, 1, 2]),
        (WORDS, ("high", "none"), [0, 2, 1]),  # the test set lacks a class
        (WORDS, ("None", "", "LOW", "high"), [3, 2, 0]),  # as a class_map may place them
        (WORDS, None, [0, 1, 2]),
        ([1, 2, 5], None, [1, 2, 5]),
        (["1", "10", "2"], None, [1, 10, 2]),
        ([0.0, 1.0, 2.0], ("a", "b", "c"), [0, 1, 2]),
        ([-1, 0, 1], None, [0, 1, 2]),
    ],
)
def test_classes_take_the_datasets_numbers(votes, classes, names, numbers):
    model = LogisticRegression().fit(TABLE, np.array(classes)[THREE])
    expected = np.array(numbers)[model.predict_proba(TABLE).argmax(1)]
    assert (votes(model, names=names) == expected).all()


@pytest.mark.parametrize(
    ("make", "keys", "message"),
    [
        (LogisticRegression, {}, "has been fitted"),
        (lambda: LinearRegression().fit(X, BINARY), {}, "give a classifier"),
        (lambda: LogisticRegression().fit(X[:, :2], BINARY), {}, "takes 2 features, but.* 3"),
        (lambda: by_name().fit(TABLE, BINARY), {"features": ("a", "b", "age")}, "'net income'"),
        (lambda: by_name().fit(TABLE, WORDS[BINARY]), {"names": ("high", "lo")}, "has 'lo'"),
        (lambda: by_name().fit(TABLE, BINARY), {"returns": "logit"}, "remove 'returns'"),
        (lambda: {"model": 1}, {}, "returned a dict"),
    ],
)
def test_what_does_not_suit_the_data_is_refused(votes, make, keys, message):
    with pytest.raises(InputError, match=message):
        votes(make(), **keys)


@pytest.mark.parametrize(
    ("objective", "file", "decide"),
    [
        ({"objective": "binary:logistic"}, "m.json", lambda p: p > 0.5),
        ({"objective": "binary:logitraw", "booster": "gblinear"}, "m.ubj", lambda z: z > 0),
        ({"objective": "multi:softprob", "num_class": 3}, "m.ubj", lambda p: p.argmax(1)),
        ({"objective": "multi:softmax", "num_class": 3}, "m.json", lambda label: label),
    ],
)
def test_xgboosts_own_files(votes, tmp_path, objective, file, decide):
    data = xgboost.DMatrix(TABLE, THREE if "num_class" in objective else BINARY)
    booster = xgboost.train({"nthread": 1, **objective}, data, 3)
    booster.save_model(tmp_path / file)
    assert (votes(file) == decide(booster.predict(data))).all()


def test_an_xgboost_classifier_that_stopped_early_uses_its_best_round(votes, tmp_path):
    model = xgboost.XGBClassifier(max_depth=1, early_stopping_rounds=8, n_jobs=1)
    model.fit(TABLE, BINARY, eval_set=[(TABLE, 1 - BINARY)], verbose=False)
    model.save_model(tmp_path / "m.json")
    all_rounds = model.get_booster().inplace_predict(TABLE) > 0.5
    assert (votes("m.json") == model.predict(TABLE)).all()
    assert (votes("m.json") != all_rounds).any()


@pytest.mark.parametrize(("labels", "newline"), [(BINARY, "\n"), (THREE, "\r\n")])
def test_lightgbms_own_files(votes, tmp_path, labels, newline):
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(TABLE, labels)
    (tmp_path / "m.txt").write_text(model.booster_.model_to_string(), newline=newline)
    assert (votes("m.txt") == model.predict(TABLE)).all()


@pytest.mark.parametrize("file", ["m.json", "m.ubj", "m.txt", "m.pkl", "m.onnx"])
@pytest.mark.parametrize("content", ["", "version https://git-lfs.github.com/spec/v1", "{}"])
def test_a_file_that_is_no_model_is_one_message(votes, tmp_path, file, content):
    (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=r"is damaged|cannot load"):
        votes(file, allow_pickle=file == "m.pkl")


def test_what_a_builders_estimator_has_learnt_is_in_its_identity(load, builder, tmp_path):
    def digest(seed, **options):
        forest = RandomForestClassifier(3, random_state=seed, **options).fit(X, BINARY)
        (tmp_path / "forest").write_bytes(pickle.dumps(forest))
        return state_digest(load((3,), build=build))

    build = builder(f"pickle.load(open('{tmp_path}/forest', 'rb'))", "import pickle")
    assert digest(0) == digest(0, n_jobs=1) != digest(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("by_column", "wrap", "options"),
    [
        (False, clone, {"zipmap": False}),
        (True, clone, {}),
        (False, OneVsRestClassifier, {}),
        (False, lambda _: GaussianNB(), {"zipmap": False}),
    ],
)
def test_a_pipeline_converted_to_onnx_votes_alike(votes, tmp_path, by_column, wrap, options):
    from skl2onnx import to_onnx

    table = TABLE.rename(columns={"net income": "income"}).astype(np.float32)
    scaled = make_column_transformer((StandardScaler(), [0, 1, 2]))
    data = table if by_column else X[:, ::-1]
    model = make_pipeline(scaled, wrap(LogisticRegression())).fit(data, WORDS[THREE])
    converted = to_onnx(model, data[:1], options={id(model[-1]): options})
    (tmp_path / "m.onnx").write_bytes(converted.SerializeToString())
    names = ("none", "high", "low")
    found = votes("m.onnx", features=tuple(table.columns[::-1]), names=names)
    assert (np.array(names)[found] == model.predict(data)).all()
    if options:
        by_scores = votes("m.onnx", features=tuple(table.columns[::-1]), names=names, logits=1)
        assert (by_scores == found).all()
