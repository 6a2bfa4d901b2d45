"""The family and the likelihood of a whole table: the product of its parts'."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tallymeans._data.fields import Fields
from tallymeans._data.table.encoders import Encoder, Numbers
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import Schema
from tallymeans._data.values import TOO_LARGE, InvalidValuesError
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.families.family import Family, Learning, LeaveOneOut
from tallymeans.bayes.families.likelihood import Finish, Likelihood, Scoring
from tallymeans.bayes.mixed.registry import KINDS
from tallymeans.bayes.mixed.tally import Part, TableTally, blank_parts

_CELLS_AT_A_TIME = 2**21


@dataclass(frozen=True)
class ProductLikelihood(Scoring[Table]):
    factors: list[tuple[Encoder, Likelihood]]

    def score(self, rows: Table, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        size = max(1, _CELLS_AT_A_TIME // (4 + rows.n_columns + len(log_prior)))
        for span in cut(range(rows.n_rows), size):
            piece = rows.take(span)
            scores = np.empty((piece.n_rows, len(log_prior))) if out is None else out[span]
            self._score_piece(piece, log_prior, scores)
            finish(scores, span)

    def _score_piece(self, piece: Table, log_prior: Floats, scores: Floats) -> None:
        def add(terms: Floats, span: slice) -> None:
            scores[span] += terms

        scores[:], no_prior = log_prior, np.zeros(len(log_prior))
        for encoder, likelihood in self.factors:
            likelihood.score(encoder.encode(piece), no_prior, None, add)


@dataclass(frozen=True)
class ProductFamily(Learning[TableTally, Table]):
    """Each part's family takes those of `parameters` that it has."""

    kinds: Schema
    parameters: Mapping[str, Any]

    def _families(self, tally: TableTally) -> list[tuple[Family[Any], Part]]:
        return [(part.family(self.parameters), part) for part in tally.parts.values()]

    def _fitted(
        self, tally: TableTally, likelihood: ProductLikelihood
    ) -> Iterator[tuple[Any, ...]]:
        """Each part's family, the part, and its likelihood."""
        for (family, part), (_, own) in zip(self._families(tally), likelihood.factors, strict=True):
            yield family, part, own

    def blank_parts(self) -> dict[Hashable, Part]:
        return blank_parts(self.kinds)

    def tally(self, labelled: LabelledRows[Table]) -> TableTally:
        return TableTally.of(labelled, self.kinds)

    def estimate(self, tally: TableTally) -> ProductLikelihood:
        families = self._families(tally)
        return ProductLikelihood([(p.encoder, family.estimate(p.tally)) for family, p in families])

    def leave_one_out(self, tally: TableTally, alphas: Sequence[Any]) -> LeaveOneOut:
        families = self._families(tally)
        scorers = [(p.encoder, family.leave_one_out(p.tally, alphas)) for family, p in families]

        def score(labelled: LabelledRows[Table]) -> Iterator[Floats]:
            by_part = [score(labelled.with_rows(e.encode(labelled.rows))) for e, score in scorers]
            for _ in alphas:
                yield sum(map(next, by_part), np.zeros((len(labelled.labels), labelled.n_labels)))

        return score

    def importance(self, tally: TableTally, likelihood: ProductLikelihood) -> Floats:
        fitted = self._fitted(tally, likelihood)
        by_part = [family.importance(part.tally, own) for family, part, own in fitted]
        return np.hstack([np.empty((len(tally.class_weights), 0)), *by_part])

    @contextlib.contextmanager
    def locating_bad_values(self, rows: Table) -> Iterator[None]:
        try:
            yield
        except InvalidValuesError:
            sizes = {}
            for name, kind in self.kinds.items():
                family_type, encoder_type = KINDS.get(kind.kind, (None, None))
                if family_type and encoder_type and issubclass(encoder_type, Numbers):
                    values = encoder_type({name: kind}).encode(rows).values[:, 0]
                    for is_broken, complaint in family_type.of({}).rules:
                        if (is_bad := is_broken(values)).any():
                            rows.columns[name].refuse(is_bad, f"is {kind.kind}. {complaint}")
                    sizes[name] = np.fmax(np.abs(values), 0).max()
            name = max(sizes, key=sizes.__getitem__, default=None)
            where = "" if name is None else f" The largest are in column {name!r}."
            raise ValueError(TOO_LARGE + where) from None

    def store(self, tally: TableTally, likelihood: ProductLikelihood) -> list[dict[str, Any]]:
        fitted = self._fitted(tally, likelihood)
        return [
            part.encoder.stored() | family.store(part.tally, own) for family, part, own in fitted
        ]

    def restore(
        self, stored: list[Fields], class_weights: Floats
    ) -> tuple[TableTally, ProductLikelihood]:
        parts, factors, blanks = {}, [], self.blank_parts()
        keys = {frozenset(blank.encoder.kinds): key for key, blank in blanks.items()}
        for fields in stored:
            kinds = {name: self.kinds[name] for name in fields.raw("columns")}
            blank = blanks[key := keys[frozenset(kinds)]]
            part = blank._replace(encoder=replace(blank.encoder, kinds=kinds).restored(fields))
            width = int(part.encoder.starts(len(class_weights))[-1])
            tally, likelihood = part.family(self.parameters).restore(fields, class_weights, width)
            parts[key] = part._replace(tally=tally)
            factors.append((part.encoder, likelihood))
        return TableTally(class_weights, parts), ProductLikelihood(factors)
