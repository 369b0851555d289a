"""The tables on which verbs.py times everything. All but the sparse one are invented, so any size can be had."""

import numpy as np
import pandas as pd
from harness import data_path
from sklearn.datasets import load_svmlight_file, make_classification


def mixed(n_rows: int) -> pd.DataFrame:
    """Return an age, seven measurements and six categories, with a label that is not additive in them."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, 14)) / 3 + rng.normal(size=(n_rows, 14))
    table = pd.DataFrame(hidden[:, :7].round(4)).add_prefix("v")
    table["age"] = (45 + 12 * hidden[:, 7]).clip(18, 90).astype(int)
    for place, n_levels in enumerate((2, 3, 5, 8, 12, 30)):
        levels = pd.qcut(hidden[:, 8 + place], n_levels, labels=False)
        table[f"c{place}"] = np.char.add("level", levels.astype(str))
    logits = hidden[:, [0, 7, 8, 12]].sum(axis=1) + hidden[:, 1] * hidden[:, 2] + rng.logistic(size=n_rows)
    return table.assign(y=np.where(logits > 1.5, "yes", "no"))


def measurements(n_rows: int, n_columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, 6)) @ rng.normal(size=(6, n_columns))
    numbers += rng.normal(size=numbers.shape)
    is_case = numbers[:, :5].sum(axis=1) + 3 * rng.logistic(size=n_rows) > 0
    return pd.DataFrame(numbers.round(4)).add_prefix("v").assign(y=np.where(is_case, "yes", "no"))


def many_classes(n_rows: int) -> pd.DataFrame:
    """Return 16 small integers and 26 classes, which is the shape of UCI's Letter Recognition."""
    X, y = make_classification(
        n_rows, 16, n_informative=12, n_redundant=4, n_classes=26, class_sep=2, flip_y=0, random_state=0
    )
    grades = (7.5 + 2.5 * X / X.std(axis=0)).clip(0, 15).round().astype(int)
    return pd.DataFrame(grades).add_prefix("v").assign(y=[chr(ord("A") + code) for code in y])


def postcodes(n_rows: int, n_categories: int) -> pd.DataFrame:
    """Return `mixed` with three columns of very many categories."""
    rng = np.random.default_rng(0)
    codes = {
        f"area{j}": np.char.add("a", rng.integers(n_categories, size=n_rows).astype(str)) for j in range(3)
    }
    return pd.DataFrame(codes).join(mixed(n_rows))


def words() -> tuple:
    """Return sms_spam's sparse matrix and its labels."""
    return load_svmlight_file(str(data_path("sparse/sms_spam.svm.gz")))
