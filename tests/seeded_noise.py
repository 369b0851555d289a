"""A pytest plugin that makes every test repeatable, by drawing privacy noise from a seed.

No seed reaches OpenDP, by design, so a test of a noisy method would otherwise fail now and then. OpenDP still
calibrates each mechanism and states its cost; only the draw is replaced. `--noise N` picks another seed, and
`--noise real` leaves the draws to OpenDP, as the mark `real_noise` does for one test.
"""

import threading
from functools import wraps

import numpy as np
import pytest
from opendp.mod import Measurement

from veilfit.privacy import mechanisms

_default_rng, _invoke = np.random.default_rng, Measurement.__call__
_respond = mechanisms.RandomisedResponse.__call__
_current = threading.local()


def _gaussian(rng, scale, size):
    return np.rint(rng.normal(0, scale, size)).astype(np.int64)


def _laplace(rng, scale, size):
    return np.subtract(*rng.geometric(-np.expm1(-1 / scale), (2, size)))


def _added(noise):
    return lambda rng, exact, scale: (exact + noise(rng, scale, len(exact))).tolist()


def _thresholded(noise):
    def draw(rng, counts, scale, threshold):
        noisy = {name: counts[name] + int(noise(rng, scale, 1)[0]) for name in sorted(counts)}
        return {name: count for name, count in noisy.items() if count >= threshold}

    return draw


DRAWS = {
    "gaussian": _added(_gaussian),
    "laplace": _added(_laplace),
    "selection": lambda rng, scores, scale: int(np.argmax(scores + rng.gumbel(0, scale, len(scores)))),
    "thresholded": _thresholded(_gaussian),
    "laplace_thresholded": _thresholded(_laplace),
}


def _with_draw(make, draw):
    @wraps(make)
    def made(scale, *others, **named):
        result = make(scale, *others, **named)
        mechanism, *threshold = result if isinstance(result, tuple) else (result,)
        mechanism.seeded = lambda rng, exact: draw(rng, exact, scale, *threshold)
        return result

    return made


def _rng():
    return getattr(_current, "rng", None)


def _seeded_invoke(self, exact):
    return self.seeded(_rng(), exact) if _rng() and hasattr(self, "seeded") else _invoke(self, exact)


def _seeded_respond(self, labels):
    if not (rng := _rng()):
        return _respond(self, labels)
    others = (labels + rng.integers(1, self._n_classes, len(labels))) % self._n_classes
    return np.where(rng.random(len(labels)) < self._keep, labels, others)


def _seeded_rng(seed=None):
    return _rng().spawn(1)[0] if seed is None and _rng() else _default_rng(seed)


def _reseed(config, name, *, real=False):
    seed = config.getoption("noise")
    _current.rng = None if real or seed == "real" else _default_rng([int(seed), *name.encode()])


def pytest_addoption(parser):
    parser.addoption("--noise", default="0", help='The seed of all noise in the tests, or "real".')


def pytest_configure(config):
    config.addinivalue_line("markers", "real_noise: OpenDP draws this test's noise")
    for name, draw in DRAWS.items():
        setattr(mechanisms, name, _with_draw(getattr(mechanisms, name), draw))
    Measurement.__call__ = _seeded_invoke
    mechanisms.RandomisedResponse.__call__ = _seeded_respond
    np.random.default_rng = _seeded_rng


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    """A shared fixture is the same whichever test asks for it first."""
    _reseed(request.config, f"{fixturedef.argname}[{getattr(request, 'param_index', 0)}]")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    _reseed(item.config, item.nodeid, real=item.get_closest_marker("real_noise") is not None)
