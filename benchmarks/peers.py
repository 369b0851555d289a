"""What a user of pandas, scikit-learn and LightGBM would write in place of each verb."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import classification_report, log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SPARSE_COMPONENTS = 100


def read(path: Path):
    return load_svmlight_file(path) if path.suffix == ".svm" else pd.read_csv(path, engine="pyarrow")


def labelled(path: Path):
    """Return the attributes, with text as categories, and the labels."""
    if isinstance(table := read(path), tuple):
        return table
    labels = table.pop("y")
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")), labels


def encoded(path: Path):
    X, labels = labelled(path)
    if not sparse.issparse(X):
        X = pd.get_dummies(X, dtype=float)
        X = X.fillna(X.mean())
    return X, labels


def write(X, labels, output: Path) -> None:
    if sparse.issparse(X):
        dump_svmlight_file(X, labels, str(output))
    else:
        X.assign(y=labels).to_csv(output, index=False)


def shuffled_copy(path: Path, output: Path) -> None:
    X, labels = labelled(path)
    order = np.random.default_rng().permutation(len(labels))
    write(X[order] if sparse.issparse(X) else X.iloc[order], labels[order], output)


def split(path: Path, output: Path) -> None:
    X, labels = labelled(path)
    parts = train_test_split(X, labels, stratify=labels)
    write(*parts[::2], output)
    write(*parts[1::2], output)


def describe(path: Path):
    return read(path).describe(include="all")


def group_sizes(path: Path, columns: list[str]):
    return read(path).groupby(columns)["y"].agg(["size", "nunique"]).min()


def scaled_pca(X):
    is_sparse = sparse.issparse(X)
    return make_pipeline(
        StandardScaler(with_mean=not is_sparse), PCA(SPARSE_COMPONENTS if is_sparse else 0.85)
    )


def pca_release(path: Path, output: Path) -> None:
    X, labels = encoded(path)
    scores = pd.DataFrame(scaled_pca(X).fit_transform(X)).add_prefix("pc")
    scores.assign(y=labels).sample(frac=1).to_parquet(output, index=False)


def transform(pca, path: Path) -> pd.DataFrame:
    return pd.DataFrame(pca.transform(encoded(path)[0]))


def fit_trees(X, labels):
    return lightgbm.LGBMClassifier(n_jobs=1, verbosity=-1).fit(X, labels)


def boost(path: Path):
    return fit_trees(*labelled(path))


def logistic(path: Path):
    X, labels = encoded(path)
    return make_pipeline(StandardScaler(with_mean=not sparse.issparse(X)), LogisticRegression()).fit(
        X, labels
    )


def predict(model, path: Path):
    return model.predict_proba(labelled(path)[0])


def evaluate(model, path: Path):
    X, labels = labelled(path)
    shares = model.predict_proba(X)
    predicted = model.classes_[shares.argmax(axis=1)]
    return classification_report(labels, predicted, zero_division=0), log_loss(labels, shares)


def contributions(model, path: Path):
    """Return LightGBM's SHAP values for 1,000 rows."""
    return model.predict(labelled(path)[0][:1000], pred_contrib=True)


def as_json(model, _: Path) -> str:
    return json.dumps(model.booster_.dump_model())
