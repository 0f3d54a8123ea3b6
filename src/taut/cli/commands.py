"""What each command does, once its options are parsed."""

from pathlib import Path
from typing import TYPE_CHECKING

from taut.cli.destinations import default_model_name, require_writable
from taut.cli.messages import saved
from taut.cli.output import print_model
from taut.cli.sources import Roles, Source
from taut.files import write_new
from taut.model import Model
from taut.model_file import load_model, model_bytes, save_model

if TYPE_CHECKING:
    from taut.cli.request import Request


def fit(
    source: Source,
    roles: Roles,
    request: Request,
    output: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    # Only a fit needs the solvers, which take longer to import than a prediction takes to run.
    from taut.cli.training import fit_files

    request.check()
    require_writable(
        {"-o": output, "--report": report, "--checkpoint": request.checkpoint}, source.files
    )
    file = output or default_model_name(source.files, report)
    if report is not None:
        from taut.report import require_plotting

        require_plotting()

    model = fit_files(source, roles, request)
    if output is None:
        file = write_new(file, model_bytes(model, request.features.include_rows))
    else:
        save_model(model, file, request.features.include_rows)
    try:
        # Before the summary, so that a closed pipe does not cost the report.
        _write_report(model, report)
        print_model(model, as_json, request.robust)
    finally:
        saved("model", file, is_news=output is None)


def show(model_file: Path, report: Path | None, as_json: bool, robust: bool) -> None:
    require_writable({"--report": report}, [model_file])
    model = load_model(model_file, with_path=report is not None)
    _write_report(model, report)
    print_model(model, as_json, robust)


def export(model_file: Path, output: Path) -> None:
    from taut.export import write_onnx

    require_writable({"the export": output}, [model_file])
    write_onnx(load_model(model_file, with_path=False), output)
    saved("ONNX model", output)


def _write_report(model: Model, file: Path | None) -> None:
    if file is not None:
        from taut.report import write_report

        write_report(model, file)
        saved("report", file)
