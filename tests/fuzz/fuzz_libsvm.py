"""libsvm files, read whole and in chunks, against a reader in plain Python."""

import gzip
import math
import re
import struct
from decimal import Decimal, localcontext
from functools import cache
from unittest.mock import patch

import numpy as np
from mutation import attempt, edited, is_refusal
from scipy import sparse

import taut
from taut.reading import libsvm
from taut.reading.libsvm_detection import looks_like_libsvm

MARK = b"\xef\xbb\xbf"
NUMBER = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
ENDS = [b"\n", b"\r\n", b"\r", b"\r\r\n"]
PIECES = [bytes([byte]) for byte in b"0019 \t:#.eE+-q\0\xff\v"] + ENDS + [MARK, b"\n" + MARK]
PIECES += [b" qid:", b" 0:1", b" 16777216:1", b"16777217", b"4294967297", b"18446744073709551617"]
PIECES += [b"e308", b"e-324", b"e999999999999999999999", b"nan", b"inf", b"0" * 30, b"9" * 19]
WIDTH = 12


def number(random):
    match random.randrange(8):
        case 0:
            return repr(struct.unpack("d", struct.pack("Q", random.randrange(0x7FF << 52)))[0])
        case 1:
            # Halfway between two floats, or nearly so.
            x = random.uniform(1, 10) * 10.0 ** random.choice([0, 15, random.randint(-320, 300)])
            with localcontext(prec=1200):
                tie = (Decimal(x) + Decimal(math.nextafter(x, math.inf))) / 2
            return format(tie, random.choice(["e", ".17e", ".18e", ".19e", ".30e"]))
        case 2:
            return f"{random.randrange(10 ** random.randint(1, 25))}e{random.randint(-350, 280)}"
        case 3 | 4:
            return format(random.gauss(0, 10), random.choice(["", "+.3f", ".2E", ".25f"]))
    return str(random.randint(-1, 3))


def content_of(random):
    lines, base = [], random.randrange(2)
    for _ in range(random.choice([0, 1, 2, 5, 5, 20])):
        indices = random.sample(range(base, WIDTH + 2), random.randrange(5))
        indices = sorted(indices) if random.random() < 0.8 else indices
        fields = [number(random)] * (random.random() < 0.9) + ["qid:3"] * (random.random() < 0.1)
        fields += [f"{index}:{number(random)}" for index in indices]
        lines.append(" ".join(fields + ["# a:b"] * (random.random() < 0.1)).encode())
    end = random.choice(ENDS)
    content = MARK * (random.random() < 0.1) + end.join(lines) + end * random.randrange(2)
    return edited(random, content, PIECES) if random.random() < 0.7 else content


def row_of(fields):
    """A label and sorted pairs, or None if the line is faulty."""
    label = float(fields.pop(0)) if re.fullmatch(NUMBER, fields[0]) else None
    found = [re.fullmatch(f"([0-9]+|qid):({NUMBER})", field) for field in fields]
    if not all(found):
        return None
    pairs = sorted((float(pair[1]), float(pair[2])) for pair in found if pair[1] != "qid")
    is_finite = all(map(math.isfinite, [label or 0, *(value for _, value in pairs)]))
    is_sound = len(dict(pairs)) == len(pairs) and all(index <= 2**24 for index, _ in pairs)
    return (label, pairs) if is_finite and is_sound else None


def by_definition(content):
    """The rows, and the numbers of the faulty lines."""
    lines = re.split("\r\r\n|\r\n|\r|\n", content.removeprefix(MARK).decode("latin-1"))
    fields = (re.findall(r"[^ \t]+", line.partition("#")[0]) for line in lines)
    rows = {line: row_of(some) for line, some in enumerate(fields, start=1) if some}
    return list(rows.values()), [line for line, row in rows.items() if row is None]


def rows_in(X, labels, base):
    entries = list(zip((X.indices + base).tolist(), X.data.tolist(), strict=True))
    spans = zip(labels.column("label").to_list(), X.indptr, X.indptr[1:], strict=False)
    return [(label, entries[start:stop]) for label, start, stop in spans]


def whole(files):
    examples = libsvm.read_libsvm(files)
    base, width = libsvm.extent_of(examples.name, *examples.bounds())
    return rows_in(examples.matrix(base, width)[0], examples.label_table(), base)


def in_chunks(files, memory):
    with taut.scan(files, memory).opened() as opened:
        shards = list(zip(opened.rows.each(), opened.labels.each(), strict=True))
        found = [rows_in(X, y, opened.index_base) for X, y in shards if X is not None]
    return [row for rows in found for row in rows]


@cache
def model():
    return taut.Regressor(alpha=1.0).fit(np.eye(WIDTH), np.arange(WIDTH))


def check_predictions(scan, rows, base):
    X = np.zeros((len(rows), WIDTH))
    for cells, (_, pairs) in zip(X, rows, strict=True):
        for index, value in pairs:
            if 0 <= index - base < WIDTH:
                cells[int(index) - base] = value
    found, expected = attempt(model().predict, scan), attempt(model().predict, sparse.csr_array(X))
    assert is_refusal(found) == is_refusal(expected), (found, expected)
    if not is_refusal(found):
        np.testing.assert_allclose(found, expected)


def case(random, folder):
    files, rows, faults, is_known = [], [], [], True
    for part in range(random.choice([1, 1, 1, 2])):
        content = content_of(random)
        files.append(str(file := folder / f"{part}.svm"))
        more, lines = by_definition(content)
        rows += more
        faults += [f"{file}, line {line}:" for line in lines]
        if random.random() < 0.2:
            content = gzip.compress(content, mtime=0)
            if random.random() < 0.2:
                content, is_known = edited(random, content, [b"\0", b"\xff" * 4]), False
        file.write_bytes(content)
        looks_like_libsvm(str(file))
    memory = random.choice([1000, 5000, 30_000, None])
    with patch.object(libsvm, "BLOCK_BYTES", random.choice([1, 30, 1 << 22])):
        outcomes = attempt(whole, files), attempt(in_chunks, files, memory)
    for outcome in outcomes if is_known else ():
        if faults:
            assert is_refusal(outcome), f"accepted, despite {faults}"
            assert str(outcome).startswith(tuple(faults)), (str(outcome), faults)
        elif any(pairs for _, pairs in rows):
            assert outcome == rows, (outcome, rows)
        else:
            assert is_refusal(outcome)
    if is_refusal(outcomes[0]):
        raise outcomes[0]
    if random.random() < 0.2:
        base = random.randrange(2)
        check_predictions(taut.scan(files, memory, index_base=base), outcomes[0], base)
