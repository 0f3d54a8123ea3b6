"""First runs, installs that cannot be written to, and how often a kernel is compiled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import taut

NOTICE = "taut: compiling for this machine"
# The quickest work to compile: one small kernel.
KERNEL = """
import numpy, scipy.sparse
from taut.matrices import kernels, vectors
windows = vectors.Windows(vectors.compressed(scipy.sparse.csr_array(numpy.tri(3))))
print(kernels.__file__, windows[1:2].stops)
"""
RESULT = "[1 3 5]"


def started(environment, prefix):
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", KERNEL],
        env=inherited | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finished(process):
    output, notes = process.communicate(timeout=300)
    assert RESULT in output, notes
    return output, notes


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_two_first_runs_at_once_in_a_read_only_install_and_home(tmp_path):
    # Root ignores permissions, unless it gives that power up.
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.getuid() == 0)
    if prefix and (not shutil.which("setpriv") or subprocess.call([*prefix, "true"])):
        pytest.skip("root cannot be held to permissions here")
    home = tmp_path / "home"
    shutil.copytree(Path(taut.__file__).parent, home / "taut", ignore=lambda *_: ["__pycache__"])
    before = set(home.rglob("*"))
    folders = [home, *filter(Path.is_dir, before)]
    environment = {"HOME": home, "PYTHONPATH": home, "TMPDIR": tmp_path}
    for folder in folders:
        folder.chmod(0o555)
    try:
        both = [started(environment, prefix) for _ in range(2)]
        first_notes = [finished(process)[1] for process in both]
        output, later_notes = finished(started(environment, prefix))
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert str(home) in output
    assert set(home.rglob("*")) == before
    assert NOTICE in "".join(first_notes)
    assert later_notes == ""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_spare_cache_that_others_could_write_to_is_not_used(tmp_path, monkeypatch):
    from taut.compiled import _spare_folder

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = Path(_spare_folder())
    folder.chmod(0o777)
    assert _spare_folder() is None
    folder.rmdir()
    folder.symlink_to(tmp_path)
    assert _spare_folder() is None


def test_another_type_layout_or_flag_compiles_nothing():
    script = Path(__file__).with_name("specialisations.py")
    plain, varied = json.loads(subprocess.check_output([sys.executable, script], timeout=600))
    assert varied == plain
    # Dense and sparse rows, at most.
    assert max(plain.values()) <= 2


def test_a_cache_for_any_machine_does_not_take_this_one_s_registers():
    script = "from taut.matrices import lanes; print(lanes.BYTES)"
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment["NUMBA_CPU_NAME"] = "generic"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [
        b"16"
    ]


def test_a_kernel_is_compiled_again_when_a_module_that_it_borrows_from_changes(tmp_path):
    package = tmp_path / "taut"
    shutil.copytree(Path(taut.__file__).parent, package, ignore=lambda *_: ["__pycache__"])

    def notes():
        return finished(started({"PYTHONPATH": tmp_path}, []))[1]

    assert NOTICE in notes()
    assert notes() == ""
    with (package / "matrices" / "kernels.py").open("a") as borrowed:
        borrowed.write("# changed\n")
    assert NOTICE in notes()
