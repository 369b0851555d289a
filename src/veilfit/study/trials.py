"""The trials of `compare`. Each release is made and attacked once, and those that pass are made again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import joblib
import numpy as np

from veilfit import progress
from veilfit.errors import InputError
from veilfit.leakage.assessment import Assessment, failure
from veilfit.leakage.evidence import Secret
from veilfit.leakage.people import People, choose_panel
from veilfit.leakage.score_threats import MOST_WIDTH
from veilfit.learners.threads import thread_count
from veilfit.models.private import train_privately
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases.making import make_release
from veilfit.releases.method import Method
from veilfit.releases.methods.proxies import proxy_error, true_proxies
from veilfit.releases.registry import create
from veilfit.releases.release import Release
from veilfit.study.bench import Bench, baseline, examine, majority_accuracy, noting, train_on_rows, trained
from veilfit.study.limits import Trial
from veilfit.study.recommendation import contenders
from veilfit.study.splits import SMALLEST_SAMPLE, Sample, Split
from veilfit.study.summary import Outcome, PrivateModel, Summary
from veilfit.study.usefulness import Run, Utility
from veilfit.tables.features.encoding import pooled_width

_RUNS_IF_SMALL, _RUNS_IF_LARGE, _LARGE = 5, 3, 15_000
"""With many rows, runs differ less and take longer. Three runs test nine people in ten."""
_RUNS_OF_MODEL = 3
_PARALLEL_CELLS, _MOST_WORKERS, _IDLE_SECONDS = 100_000, 4, 20
"""A worker takes a few seconds to start, and about 600 MB."""
_MOST_ENCODED = 4_500_000
"""The cells of the encoded rows, for a release of scores."""


@dataclass(frozen=True, eq=False)
class Study:
    sample: Sample
    sensitive: tuple[str, ...]
    hide: tuple[Secret, ...]
    seed: int | None
    entropy: int
    """Seeds the choice of targets, and the attacks."""
    positive: int | None = None
    _benches: dict[int, Bench] = field(default_factory=dict)
    """By the number of rows that they may use."""

    def run(self, trials: Sequence[Trial]) -> Summary:
        sample, bench = self.sample, self._bench(self.sample.n_rows)
        notes = [*bench.panel.notes, *bench.panel.limitations]
        if sample.n_rows < sample.labelled_rows:
            notes.append(
                f"The table has {sample.table_rows:,} rows, of which a random {sample.n_rows:,} were used. Releases "
                "of the whole table may be more useful, and may leak differently: check the one that you make with "
                "`veilfit audit`."
            )
        steps: list[Callable[[], Any]] = [self._baseline, *(partial(self._try, *trial) for trial in trials)]
        (raw, failed), *outcomes = self._each(steps, "Comparing the methods")
        summary = Summary(
            verb="compare",
            table=sample.dataset.source.origin,
            label=bench.panel.label.name,
            columns=tuple(bench.panel.schema.names[place] for place in bench.panel.columns),
            sensitive=self.sensitive,
            hide=self.hide,
            members=len(bench.members),
            outsiders=len(bench.test),
            baseline=raw,
            majority_accuracy=majority_accuracy(bench.panel.label, bench.members, bench.test),
            outcomes=tuple(outcomes),
            notes=(*notes, *failed),
            person=sample.dataset.source.person,
            cases=sample.n_cases,
            outcome=bench.outcome,
            positive=self.positive is not None,
        )
        passing = {each: each.utility for each in summary.outcomes if each.utility and summary.passes(each)}
        # On a large table, one run is steady enough to show that a release cannot win.
        pending = contenders(passing, summary.privacy_loss) if sample.n_rows > _LARGE else list(passing)
        while pending:
            summary = self._with_repeats(summary, pending)
            best = summary.recommended
            pending = [best] if best and best.utility and len(best.utility.runs) == 1 else []
        return summary

    def with_private_model(self, summary: Summary, guarantee: Guarantee) -> Summary:
        """Score a private model on the splits that the releases were tested on. A large table needs only the first."""
        assert guarantee.epsilon is not None
        n_runs = 1 if self.sample.n_rows > _LARGE else _RUNS_OF_MODEL
        steps = [partial(self._private_run, guarantee, run) for run in range(n_runs)]
        try:
            runs = self._each(steps, "Training a private model")
        except Exception as error:
            return replace(
                summary, notes=(*summary.notes, f"No private model could be trained. {failure(error)}")
            )
        return replace(
            summary, private_model=PrivateModel(guarantee.epsilon, Utility("private", tuple(runs)))
        )

    def _private_run(self, guarantee: Guarantee, run: int) -> Run:
        sample, split = self.sample, self.sample.split(run)
        with noting([]):
            model = train_privately(
                sample.source(split.members), sample.dataset.target.name, guarantee, seed=self.seed
            )
        return sample.holdout(split.held_out, self.positive).utility(model, None).runs[0]

    def _with_repeats(self, summary: Summary, passing: Sequence[Outcome]) -> Summary:
        """Test some releases on the other splits. The original rows too, if a split is small enough to be lucky."""
        large = self.sample.n_rows > _LARGE
        later, raw = (
            range(1, _RUNS_IF_LARGE if large else _RUNS_IF_SMALL),
            None if large else summary.baseline,
        )
        trials = [*((o.method, o.chosen or {}) for o in passing), *([None] if raw else [])]
        steps = [partial(self._repeat, trial, run) for trial in trials for run in later]
        results = iter(self._each(steps, "Repeating those that pass"))

        def extended(first: Utility | None) -> tuple[Utility, list[str]]:
            assert first is not None
            runs, failures = zip(*islice(results, len(later)), strict=True)
            return replace(first, runs=first.runs + runs), list(filter(None, failures))

        again = {}
        for outcome in passing:
            utility, failures = extended(outcome.utility)
            again[outcome] = replace(
                outcome, utility=utility, notes=tuple(dict.fromkeys([*outcome.notes, *failures]))
            )
        outcomes = tuple(again.get(outcome, outcome) for outcome in summary.outcomes)
        return replace(summary, outcomes=outcomes, baseline=extended(raw)[0] if raw else summary.baseline)

    def _each(self, steps: Sequence[Callable[[], Any]], description: str) -> list[Any]:
        """Run independent steps, in other processes if the table is large enough to repay starting them."""
        large = self.sample.n_rows * len(self.sample.dataset.schema) >= _PARALLEL_CELLS
        # With no memory maps, private rows reach the workers through pipes and never touch a disk.
        pool = joblib.Parallel(
            min(thread_count(), _MOST_WORKERS) if large and steps[1:] else 1,
            backend="loky",
            return_as="generator",
            batch_size=1,
            max_nbytes=None,
            idle_worker_timeout=_IDLE_SECONDS,
        )
        results = []
        with progress.task(description, len(steps)) as advance:
            for result in pool(joblib.delayed(step)() for step in steps):
                results.append(result)
                advance(1)
        return results

    def _rng(self, *purpose: object) -> np.random.Generator:
        """Return a generator that does not depend on the order of the steps, or on the process that runs one."""
        return np.random.default_rng([self.entropy, *repr(purpose).encode()])

    def _baseline(self) -> tuple[Utility | None, list[str]]:
        notes: list[str] = []
        return baseline(
            self._bench(self.sample.n_rows), self.sample.rows(self.sample.split(0).members), notes
        ), notes

    @cached_property
    def _proxies(self) -> list[str]:
        """The columns that give the label away. A trial's own check may miss one in its noise."""
        dataset, frame = self.sample.dataset, self.sample.frame
        return true_proxies(dataset, frame, dataset.target.codes(frame))

    def _most_rows(self, method: Method) -> int:
        if method.form.named_columns:
            return self.sample.n_rows
        if (width := pooled_width(self.sample.dataset.schema)) > MOST_WIDTH:
            raise InputError(
                f"The attacks on scores take up to {MOST_WIDTH:,} encoded columns, not {width:,}."
            )
        return min(max(_MOST_ENCODED // width, SMALLEST_SAMPLE), self.sample.n_rows)

    def _split(self, run: int, most: int) -> Split:
        split = self.sample.split(run)
        return split if most == self.sample.n_rows else self.sample.thinned(split, most)

    def _bench(self, most: int) -> Bench:
        """Return the first split, with the targets of the attacks. However few they are, all the held-out rows test."""
        if most not in self._benches:
            sample, split, dataset = self.sample, self._split(0, most), self.sample.dataset
            by_person = dataset.source.person is not None
            members, outsiders = (
                People.of(
                    dataset.schema,
                    dataset.target,
                    sample.rows(kept),
                    sample.persons[kept] if by_person else None,
                )
                for kept in (split.members, split.held_out)
            )
            panel = choose_panel(
                dataset.schema, dataset.target, members, outsiders, self.sensitive, self._rng(most)
            )
            tested = sample.split(0).held_out
            self._benches[most] = Bench(
                panel,
                sample.rows(tested),
                self.seed,
                members=sample.rows(split.members),
                member_persons=sample.persons[split.members],
                test_persons=sample.persons[tested],
                declared=dataset.source.declared,
                positive=self.positive,
            )
        return self._benches[most]

    def _release(self, method: Method, run: int) -> Release:
        members = self._split(run, self._most_rows(method)).members
        seed = None if self.seed is None else self.seed + run
        return make_release(self.sample.source(members), self.sample.dataset.target.name, method, seed)

    def _try(self, name: str, options: Mapping[str, Any]) -> Outcome:
        notes: list[str] = []
        try:
            with progress.task(f"Trying {name}"):
                method = create(name, options)
                promised = method.promise("row")
                if promised and promised.kind == "label differential privacy" and self._proxies:
                    raise proxy_error(self._proxies)
                if (most := self._most_rows(method)) < self.sample.n_rows:
                    notes.append(
                        f"Its rows are wide, so it was tried on {most:,} of them. All of them may do better."
                    )
                with noting(notes):
                    release = self._release(method, 0)
                mapping, rng = release.key.mapping if release.key else None, self._rng(name, options)
                outcome = examine(
                    release,
                    mapping,
                    self._bench(most),
                    rng,
                    claimed=False,
                    hide=self.hide,
                    n_rows=self.sample.labelled_rows,
                )
        except Exception as error:
            reason = failure(error)
            return Outcome(
                name, options, "none", "", None, Assessment.untested(reason), error=reason, chosen=options
            )
        return replace(outcome, notes=tuple(dict.fromkeys([*notes, *outcome.notes])), chosen=options)

    def _repeat(self, trial: Trial | None, run: int) -> tuple[Run, str | None]:
        """Test a model of a fresh release on another split or, with no trial, of the original rows."""
        sample, split = self.sample, self.sample.split(run)
        holdout, key = sample.holdout(split.held_out, self.positive), None
        try:
            with noting([]):
                if trial is None:
                    model = train_on_rows(
                        holdout.schema, holdout.label, sample.rows(split.members), self.seed
                    )
                else:
                    release = self._release(create(*trial), run)
                    model = trained(release, sample.labelled_rows, self.seed, [])
                    key = release.key
            return holdout.utility(model, key.mapping if key else None, key).runs[0], None
        except Exception as error:
            return (
                holdout.by_chance(),
                f"A repeat failed, and counts as no better than chance. {failure(error)}",
            )
