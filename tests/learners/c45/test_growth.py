import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from veilfit.errors import InputError
from veilfit.learners.c45.growth import build_tree
from veilfit.learners.c45.tree import Tree
from veilfit.storage.state import Stored

CARDINALITIES = np.array([0, 0, 0, 4, 7])


def table(seed, count=150):
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [rng.integers(-3, 4, (count, 3)), rng.integers(0, 4, count), rng.integers(0, 7, count)]
    )
    labels = np.digitize(X[:, 0] + X[:, 1] * (X[:, 3] == 2) + X[:, 4] % 2 + rng.normal(size=count), [-1, 2])
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), labels


def grown(X, labels, confidence=0.25, min_leaf=2):
    return build_tree(X, CARDINALITIES, labels, 3, confidence, min_leaf)


@given(st.integers(0, 1000))
def test_row_order_sparsity_and_monotone_rescaling_change_nothing(seed):
    X, labels = table(seed)
    expected = grown(X, labels).probabilities(X)
    rows = sparse.csr_array(X[::-1])
    assert_allclose(grown(rows, labels[::-1]).probabilities(rows)[::-1], expected, atol=1e-12)
    moved = (X + np.array([0, 0, 10, 0, 0])) * [2.0**-700, 2.0**700, 1, 1, 1]
    assert_allclose(grown(moved, labels).probabilities(moved), expected, atol=1e-12)


@given(st.integers(0, 1000))
def test_each_nodes_weight_is_shared_out_among_its_children(seed):
    X, labels = table(seed)
    tree = grown(X, labels, confidence=0.5)
    assert_array_equal(tree.counts[0], np.bincount(labels, minlength=3))
    for node in np.flatnonzero(tree.n_children):
        first = tree.first_child[node]
        assert_allclose(tree.counts[first : first + tree.n_children[node]].sum(axis=0), tree.counts[node])
    stored = Tree.from_state(Stored(tree.to_state()), 5, 3)
    assert_allclose(stored.probabilities(np.full((1, 5), np.nan))[0], tree.counts[0] / len(X))


def test_lower_confidence_and_larger_leaves_give_smaller_trees():
    X, labels = table(0, 600)
    size = len(grown(X, labels).counts)
    assert (
        len(grown(X, labels, confidence=0.001).counts) < size < len(grown(X, labels, confidence=0.5).counts)
    )
    assert len(grown(X, labels, min_leaf=40).counts) < size


def test_a_tree_may_be_deeper_than_pythons_stack():
    column = np.repeat(np.arange(1100), 4)
    X = sparse.vstack([sparse.eye_array(1100, format="csr")[column], sparse.csr_array((6000, 1100))])
    labels = (np.arange(X.shape[0]) < len(column)).astype(int)
    tree = build_tree(X, np.full(1100, 2), labels, 2, 0.25, 2)
    assert len(tree.counts) == 2 * 1100 + 1
    assert_array_equal(tree.probabilities(X).argmax(axis=1), labels)


def test_neighbouring_floats_are_told_apart():
    X = np.repeat([[np.nextafter(1, 0)], [1.0]], 5, axis=0)
    labels = np.repeat([0, 1], 5)
    assert_array_equal(
        build_tree(X, np.array([0]), labels, 2, 0.25, 2).probabilities(X).argmax(axis=1), labels
    )


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("n_children", 0, 0),
        ("n_children", -1, 1),
        ("feature", 0, 5),
        ("counts", 1, 0),
        ("counts", (0, 0), -1),
        ("counts", 0, 1e-300),
        ("outcome", 1, 9),
        ("outcome", 1, -1),
    ],
)
def test_an_inconsistent_tree_is_refused(name, position, value):
    state = grown(*table(0)).to_state()
    state[name][position] = value
    with pytest.raises(InputError, match="damaged"):
        Tree.from_state(Stored(state), 5, 3)


def test_a_node_that_is_its_own_child_is_refused():
    state = grown(*table(0)).to_state()
    state["n_children"] = state["n_children"][::-1].copy()
    with pytest.raises(InputError, match="do not form a tree"):
        Tree.from_state(Stored(state), 5, 3)
