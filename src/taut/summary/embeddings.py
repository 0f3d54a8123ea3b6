"""What a model's embedding made, and how that was scaled, in words.

Maps are told apart by the names that a model file gives them: importing every class would make a
summary wait for the compiler.
"""

from typing import Any

from taut.model import Model
from taut.text import count, quote


def kept_rows(model: Model) -> int:
    """The training rows on which a model has dual weights, in place of coefficients."""
    features = model.columns.features
    return features.size if features and features.holds_rows else 0


def width(model: Model) -> int:
    """The number of features, with or without a coefficient."""
    return int(_embedding(model).width) if model.columns.features else model.columns.size


def made(model: Model) -> str:
    return _made(_embedding(model))


def scaling(model: Model) -> str:
    phrases = (_scaling(part, model.fit.standardized) for part in _ends(_embedding(model)))
    return "; ".join(dict.fromkeys(phrases))


def _embedding(model: Model) -> Any:
    assert model.columns.features is not None
    embedding: Any = model.columns.features.map
    return embedding.inner if kept_rows(model) else embedding


def _made(part: Any) -> str:
    match type(part).__name__:
        case "Stack":
            return "; ".join(map(_made, part.parts))
        case "ChainMap":
            return ", then ".join(
                f"({_made(step)})" if type(step).__name__ == "Stack" else _made(step)
                for step in (part.first, part.last)
            )
        case "ChosenMap":
            return _made(part.last) + ("" if part.text is None else f" in {quote(part.text)}")
        case "PolynomialMap":
            kind = "interactions" if part.distinct else "polynomial"
            return f"{kind} of degree {part.degree} in {count(len(part.keeps_scale), 'column')}"
        case "RandomMap":
            name = part.activation if isinstance(part.activation, str) else "custom"
            features = count(part.width, f"random {name} feature")
            return f"{features} of {count(len(part.origin), 'column')}"
        case "NgramMap":
            sizes = (_sizes(part.words, "word"), _sizes(part.chars, "character"))
            return f"n-grams of {' and '.join(filter(None, sizes))}"
        case "PatchMap":
            down, across, _ = part.image_shape
            references = count(len(part.references), "reference")
            return f"{part.size}x{part.size} patches of {down}x{across} images, {references}"
        case "Unchanged":
            return f"{count(part.width, 'column')} unchanged"
    return count(part.width, "feature")


def _sizes(sizes: tuple[int, int] | None, unit: str) -> str:
    if sizes is None:
        return ""
    shortest, longest = sizes
    return f"{shortest} to " * (shortest < longest) + count(longest, unit)


def _ends(part: Any) -> list[Any]:
    """The maps whose columns the penalty sees."""
    if hasattr(part, "parts"):
        return [end for each in part.parts for end in _ends(each)]
    return _ends(part.last) if hasattr(part, "last") else [part]


def _scaling(part: Any, standardized: bool) -> str:
    kind = type(part).__name__
    if kind == "PolynomialMap" and part.shift is not None:
        is_scaled = ((part.scale != 0) & (part.scale != 1)).any()
        steps = ["centred"] * bool(part.shift.any()) + ["scaled"] * bool(is_scaled)
        if steps:
            return f"columns {' and '.join(steps)} before they are multiplied"
        return "products not standardised"
    if kind in ("PolynomialMap", "Unchanged"):
        subject = "products" if kind == "PolynomialMap" else "unchanged columns"
        if not standardized or part.keeps_scale.all():
            return f"{subject} not standardised"
        return f"{subject}{' of numbers' * bool(part.keeps_scale.any())} standardised"
    names = {"NgramMap": "n-grams", "RandomMap": "random features", "PatchMap": "patch features"}
    return f"{names.get(kind, 'features')} keep their own scale"
