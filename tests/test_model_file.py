import errno
import json
import os
import pickle
import re
import stat
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal, assert_equal
from safetensors import safe_open
from scipy import sparse
from sklearn.model_selection import KFold

import taut
from taut.container import pack, unpack
from taut.files import write_new


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.taut"


@pytest.fixture
def saved(example, file):
    model = taut.Regressor(penalty="lasso", alpha=[1.0, 0.1]).fit(example.X, example.y)
    model.save(file)
    return model


def reloaded(model, file):
    model.save(file)
    return taut.load(str(file))


def fields(record):
    items = vars(record).items() if record else ()
    return {name: value.toarray() if sparse.issparse(value) else value for name, value in items}


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (taut.Regressor(), "y"),
        (taut.Regressor(penalty="none"), "y"),
        (taut.Regressor(penalty="lasso", alpha=(1.0, 0.1), rule="1se"), "y"),
        (taut.Regressor(alpha=np.array([0.1, 1.0]), cv=np.arange(200) % 3), "several"),
        (taut.Regressor(alpha=np.float32(0.5), cv=[(np.arange(9), np.arange(9, 20))]), "y"),
        (taut.Classifier(penalty="elasticnet", alpha=[0.1, 0.01]), "species"),
        (taut.Classifier(loss="squared", cv="loo", n_jobs=1, random_state=None), "labels"),
    ],
)
def test_everything_survives(example, file, model, target):
    X = pd.DataFrame(example.X, columns=["a", "é", "$tensor", "x\ny", "e"])
    y = np.c_[example.y, example.y**2] if target == "several" else getattr(example, target)
    loaded = reloaded(model.fit(X, y), file)
    assert type(loaded) is type(model)
    assert_equal(loaded.get_params(), model.get_params())
    assert type(loaded.alpha) is type(model.alpha) or loaded.alpha == 0.5
    for name in ("coef_", "intercept_", "alpha_", "n_iter_", "feature_names_in_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    for name in ("cv_", "path_", "result_"):
        assert_equal(fields(getattr(loaded, name)), fields(getattr(model, name)))
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        np.array([0.1, 0.7], np.float32),
        np.array(["0", "1"]),
        np.array(["ja", "非"], object),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(example, file, classes):
    model = taut.Classifier(alpha=0.1).fit(example.X, classes[example.labels.astype(int)])
    assert_array_equal(reloaded(model, file).classes_, classes, strict=True)


def test_the_parameters_saved_are_those_that_were_fitted(saved, file):
    assert reloaded(saved.set_params(penalty="ridge"), file).penalty == "lasso"


def test_a_splitter_is_not_saved_and_refitting_says_so(example, file):
    loaded = reloaded(taut.Regressor(cv=KFold(3)).fit(example.X, example.y), file)
    assert "3-fold" in loaded.summary()
    with pytest.raises(taut.InputError, match="<KFold, not saved>"):
        loaded.fit(example.X, example.y)


def test_the_header_is_one_entry_of_strict_json(saved, file):
    fit = saved.model_.fit
    saved.model_ = replace(saved.model_, fit=replace(fit, result=replace(fit.result, gap=np.inf)))
    assert reloaded(saved, file).result_.gap == np.inf
    with safe_open(file, "np") as opened:
        (entry,) = opened.metadata().values()
        assert_array_equal(opened.get_tensor("fit.coef"), [saved.coef_])
    assert json.loads(entry, parse_constant=pytest.fail)["format_version"] == 1


@pytest.mark.usefixtures("saved")
def test_a_changed_byte_or_a_lost_tail_is_noticed(file):
    content, document = file.read_bytes(), unpack(file)
    for position in range(0, len(content), 7):
        flipped = content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]
        for spoilt in (flipped, content[:position]):
            file.write_bytes(spoilt)
            if (message := refusal(file)) is not None:
                assert re.search(r"model\.taut .*(damaged|newer)", message)
                continue
            # A number's last digit can change and leave it the same double.
            assert spoilt is flipped
            assert re.fullmatch(rb"\d[,\]}e]", flipped[position : position + 2])
            assert_equal(unpack(file), document)


def refusal(file):
    try:
        taut.load(file)
    except taut.InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n",
        pickle.dumps({"coef": [1.0]}),
        safetensors.numpy.save({"weight": np.ones(3)}),
        safetensors.numpy.save({}, metadata={"taut": "[]"}),
    ],
    ids=["csv", "pickle", "other tensors", "other header"],
)
def test_a_foreign_file_is_refused(file, content):
    file.write_bytes(content)
    with pytest.raises(taut.InputError, match="is not a taut model file"):
        taut.load(file)


def test_a_newer_file_asks_for_an_upgrade(file):
    safetensors.numpy.save_file({}, file, metadata={"taut": '{"format_version": 2}'})
    with pytest.raises(taut.InputError, match=r"format version 2.*Upgrade taut"):
        taut.load(file)


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    "spoil",
    [
        lambda document: document["input"].update(width=6),
        lambda document: document["input"].update(columns=[{"name": "a", "kind": "date"}] * 5),
        lambda document: document["fit"].pop("result"),
        lambda document: document["fit"]["coef"].fill(np.nan),
        lambda document: document["fit"]["path"]["coefs"]["indices"].fill(99),
    ],
)
def test_a_sound_envelope_round_an_unsound_model_is_refused(file, spoil):
    document = unpack(file)
    spoil(document)
    file.write_bytes(pack(document))
    with pytest.raises(taut.InputError, match="is damaged"):
        taut.load(file)


def test_a_missing_file_or_folder_is_named(saved, tmp_path):
    absent = tmp_path / "absent" / "m.taut"
    for use in (taut.load, saved.save):
        with pytest.raises(FileNotFoundError) as caught:
            use(absent)
        assert caught.value.filename == str(absent)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_folder_as_it_was(example, saved, file, monkeypatch, fault):
    def fail(_):
        raise fault

    before = file.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        saved.fit(example.X, -example.y).save(file)
    with pytest.raises(type(fault)):
        write_new(file, b"new")
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_again_keeps_permissions_and_links(saved, file):
    link = file.with_name("latest.taut")
    link.symlink_to(file)
    file.chmod(0o640)
    saved.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
