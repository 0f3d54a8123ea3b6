"""A fitted model as the short HTML table that a notebook shows."""

from html import escape

from taut.model import Model
from taut.summary.effects import NAME_WIDTH, coefficients, term_name
from taut.summary.facts import facts, notes, title


def short_table(model: Model) -> str:
    table = coefficients(model, max_rows=10, max_outputs=4, width=NAME_WIDTH)
    labelled = [
        _row(_cell("th", label), _cell("td", text, span=len(table.headings)))
        for label, text in facts(model)
    ]
    noun = term_name(model).capitalize()
    heading = _row(_cell("th", noun), *(_cell("th", name) for name in table.headings))
    rows = [_row(*(_cell("td", text) for text in (row.name, *row.values))) for row in table.rows]
    remarks = [
        _row(_cell("td", text, span=1 + len(table.headings)))
        for text in (table.omitted, *notes(model))
        if text
    ]
    # The classes keep MathJax from typesetting names that hold dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side:top;text-align:left"><b>{escape(title(model))}</b>'
        f"</caption>{''.join([*labelled, heading, *rows, *remarks])}</table>"
    )


def _row(*cells: str) -> str:
    return f"<tr>{''.join(cells)}</tr>"


def _cell(tag: str, text: str, span: int = 1) -> str:
    return f'<{tag} colspan="{span}" style="text-align:left">{escape(text)}</{tag}>'
