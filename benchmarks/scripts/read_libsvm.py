"""python read_libsvm.py taut|peer FILE: print the seconds taken, and a checksum of the result."""

import sys
import time
import zlib

import numpy as np

side, file = sys.argv[1:]
if side == "taut":
    from taut.reading.libsvm import extent_of, read_libsvm

    def read():
        examples = read_libsvm([file])
        return examples.matrix(*extent_of(file, *examples.bounds()))[0], examples.labels

    read()  # loads the compiled parser
else:
    from sklearn.datasets import load_svmlight_file

    def read():
        return load_svmlight_file(file)


print("ready", flush=True)
start = time.perf_counter()
X, y = read()
seconds = time.perf_counter() - start
checksum = 0
for array in (X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64), y):
    checksum = zlib.crc32(array, checksum)
print(seconds, checksum)
