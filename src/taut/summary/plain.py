"""The summary as plain text."""

import numpy as np

from taut.inference import inference, obstacle
from taut.model import Model
from taut.summary import embeddings, significance
from taut.summary.effects import (
    NAME_WIDTH,
    NO_TERMS,
    by_effect,
    cell,
    headings,
    term_name,
    used_terms,
)
from taut.summary.facts import facts, notes, title
from taut.text import count

MAX_COLUMNS = 25
MAX_OUTPUTS = 6


def summary(model: Model, robust: bool = False) -> str:
    lines = [f"{label:<14}{text}" for label, text in facts(model)]
    blocks = [[title(model)], lines, _coefficient_table(model, robust), notes(model)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _coefficient_table(model: Model, robust: bool) -> list[str]:
    if embeddings.kept_rows(model):
        return [NO_TERMS]
    coef, intercept = model.shown
    noun = term_name(model)
    used, total, reason = used_terms(model), embeddings.width(model), obstacle(model, robust)
    shown = used if len(used) <= MAX_COLUMNS else by_effect(model)[:MAX_COLUMNS]
    lines = [("(intercept)", intercept)]
    lines += zip(map(cell, model.columns.labels(shown)), coef[:, shown].T, strict=True)
    cells = [[noun.capitalize(), *headings(model, MAX_OUTPUTS, NAME_WIDTH)]]
    cells += [[name, *(f"{v:z.6g}" for v in values[:MAX_OUTPUTS])] for name, values in lines]
    if reason:
        table, remark = _aligned(cells), f"No standard errors: {reason}."
    else:
        found, table = inference(model, robust), []
        for output in range(len(cells[0]) - 1):
            extra = significance.cells(found, output, np.append(0, shown + 1))
            rows = [
                [row[0], row[1 + output], *more] for row, more in zip(cells, extra, strict=True)
            ]
            table += [""] * bool(output) + _aligned(rows)
        remark = significance.method(found)
    if len(shown) < len(used):
        table.append(
            f"These are the {len(shown)} largest effects of {len(used):,} non-zero {noun}s."
        )
    if len(used) < total:
        table.append(f"Not shown: {count(total - len(used), noun)} with coefficient 0.")
    if len(coef) > MAX_OUTPUTS:
        table.append(f"These are the first {MAX_OUTPUTS} of {len(coef):,} outputs.")
    return [*table, remark]


def _aligned(cells: list[list[str]]) -> list[str]:
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, values, others, strict=True)])
        for name, *values in cells
    ]
