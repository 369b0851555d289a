"""The trials of `compare`. Each release is made and attacked once, and those that pass are made again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from veilfit import progress
from veilfit.errors import InputError
from veilfit.leakage.assessment import Assessment, failure
from veilfit.leakage.evidence import Secret
from veilfit.leakage.people import People, choose_panel
from veilfit.leakage.score_threats import MOST_WIDTH
from veilfit.releases.making import make_release
from veilfit.releases.method import Method
from veilfit.releases.registry import METHODS, create
from veilfit.releases.release import Release
from veilfit.study.bench import Bench, baseline, examine, majority_accuracy, noting, train_on_rows, trained
from veilfit.study.splits import SMALLEST_SAMPLE, Sample, Split
from veilfit.study.summary import Outcome, Summary
from veilfit.study.usefulness import Run, Utility
from veilfit.tables.features.encoding import pooled_width

_RUNS_IF_SMALL, _RUNS_IF_LARGE, _LARGE = 5, 3, 15_000
"""With many rows, runs differ less and take longer. Three runs test nine people in ten."""
_MOST_ENCODED = 4_500_000
"""The cells of the encoded rows, for a release of scores."""


@dataclass(frozen=True, eq=False)
class Study:
    sample: Sample
    sensitive: tuple[str, ...]
    hide: tuple[Secret, ...]
    seed: int | None
    rng: np.random.Generator
    _benches: dict[int, Bench] = field(default_factory=dict)
    """By the number of rows that they may use."""

    def run(self, methods: Sequence[str]) -> Summary:
        sample, bench = self.sample, self._bench(self.sample.n_rows)
        assert bench.members is not None
        notes = [*bench.panel.notes, *bench.panel.limitations]
        if sample.n_rows < sample.labelled_rows:
            notes.append(
                f"The table has {sample.table_rows:,} rows, of which a random {sample.n_rows:,} were used. Releases "
                "of the whole table may be more useful, and may leak differently: check the one that you make with "
                "`veilfit audit`."
            )
        trials = [(name, options) for name in methods for options in METHODS[name].trials()]
        summary = Summary(
            verb="compare",
            table=sample.dataset.source.origin,
            label=bench.panel.label.name,
            columns=tuple(bench.panel.schema.names[place] for place in bench.panel.columns),
            sensitive=self.sensitive,
            hide=self.hide,
            members=len(bench.members),
            outsiders=len(bench.test),
            baseline=baseline(bench, bench.members, notes),
            majority_accuracy=majority_accuracy(bench.panel.label, bench.members, bench.test),
            outcomes=tuple(self._try(*trial) for trial in progress.track(trials, "Comparing the methods")),
            notes=tuple(notes),
            person=sample.dataset.source.person,
            cases=sample.n_cases,
        )
        passing = [outcome for outcome in summary.outcomes if outcome.utility and summary.passes(outcome)]
        if not passing:
            return summary
        again = {
            outcome: self._repeated(outcome)
            for outcome in progress.track(passing, "Repeating those that pass")
        }
        outcomes = tuple(again.get(outcome, outcome) for outcome in summary.outcomes)
        return replace(summary, outcomes=outcomes, baseline=self._repeated_baseline(summary.baseline))

    @property
    def _later_runs(self) -> range:
        return range(1, _RUNS_IF_LARGE if self.sample.n_rows > _LARGE else _RUNS_IF_SMALL)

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
            panel = choose_panel(dataset.schema, dataset.target, members, outsiders, self.sensitive, self.rng)
            tested = sample.split(0).held_out
            self._benches[most] = Bench(
                panel,
                sample.rows(tested),
                self.seed,
                members=sample.rows(split.members),
                member_persons=sample.persons[split.members],
                test_persons=sample.persons[tested],
                declared=dataset.source.declared,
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
                if (most := self._most_rows(method)) < self.sample.n_rows:
                    notes.append(
                        f"Its rows are wide, so it was tried on {most:,} of them. All of them may do better."
                    )
                with noting(notes):
                    release = self._release(method, 0)
                mapping, rng = release.key.mapping if release.key else None, self.rng.spawn(1)[0]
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

    def _repeated(self, outcome: Outcome) -> Outcome:
        """Make the release again on each other split, with fresh noise, and test a model of each."""
        assert outcome.utility is not None
        method = create(outcome.method, outcome.chosen or {})
        runs, notes = list(outcome.utility.runs), list(outcome.notes)
        for run in self._later_runs:
            holdout = self.sample.holdout(self.sample.split(run).held_out)
            try:
                with noting([]):
                    release = self._release(method, run)
                    model = trained(release, self.sample.labelled_rows, self.seed, [])
                runs += holdout.utility(model, release.key.mapping if release.key else None).runs
            except Exception as error:
                runs.append(holdout.by_chance())
                notes.append(f"A repeat failed, and counts as no better than chance. {failure(error)}")
        return replace(
            outcome, utility=replace(outcome.utility, runs=tuple(runs)), notes=tuple(dict.fromkeys(notes))
        )

    def _repeated_baseline(self, first: Utility | None) -> Utility | None:
        """Test the original rows on the same splits, or a lucky first one would flatter or shame the releases."""
        if first is None:
            return None
        sample, dataset = self.sample, self.sample.dataset
        runs: list[Run] = list(first.runs)
        for split in map(sample.split, self._later_runs):
            holdout = sample.holdout(split.held_out)
            try:
                model = train_on_rows(dataset.schema, dataset.target, sample.rows(split.members), self.seed)
                runs += holdout.utility(model, None).runs
            except InputError:
                runs.append(holdout.by_chance())
        return replace(first, runs=tuple(runs))
