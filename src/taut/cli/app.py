"""The commands and their options.

The work is imported only once a command runs, so that `--help` is instant.
"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from taut import __version__
from taut.cli import flags, model_flags
from taut.cli.messages import plain_messages
from taut.cli.model_options import checked_seed, parsed_folds, parsed_numbers
from taut.cli.program import Program

app = Program(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"taut {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit, tune and use regularised linear models.

    \b
    Examples:
      taut fit houses.csv --target price -o price.taut --report price.html
      taut predict price.taut new.csv -o predictions.csv
    """


@app.command()
def fit(
    data: flags.DataFiles,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict; not needed for libsvm.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="By default, a new file in this folder."),
    ] = None,
    as_json: flags.AsJson = False,
    report: flags.Report = None,
    robust: flags.Robust = False,
    task: Annotated[
        str | None,
        Option(
            metavar="regression|classification",
            help="By default, from --loss; or text or two values mean classification.",
        ),
    ] = None,
    loss: model_flags.Loss = None,
    threshold: model_flags.Threshold = None,
    penalty: model_flags.Penalty = "ridge",
    alpha: model_flags.Alpha = "cv",
    l1_ratio: model_flags.L1Ratio = "0.5",
    n_nonzero: model_flags.Size = None,
    l2: model_flags.L2 = None,
    feature_group: model_flags.FeatureGroups = None,
    penalty_factor: model_flags.Factors = None,
    lower: model_flags.Lower = None,
    upper: model_flags.Upper = None,
    relax: model_flags.Relax = False,
    cv: model_flags.Folds = "5",
    scoring: model_flags.Scoring = None,
    rule: model_flags.Rule = "min",
    no_standardize: Annotated[
        bool, Option("--no-standardize", help="Penalise columns in their own units.")
    ] = False,
    solver: Annotated[
        str,
        Option(metavar="auto|gd|sgd", help="An exact method, gradient descent, or stochastic."),
    ] = "auto",
    epochs: Annotated[
        int | None,
        Option(metavar="N", help="Epochs of sgd or iterations of gd; by default, as needed."),
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="ROWS", help="Rows for each update of sgd; by default, one.")
    ] = None,
    step: Annotated[
        float | None, Option(metavar="SIZE", help="A fixed step for gd or sgd; by default, chosen.")
    ] = None,
    early_stopping: Annotated[
        bool,
        Option("--early-stopping", help="Keep the epoch of sgd that is best on held-out rows."),
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="Shuffles the folds, and the rows for sgd.")] = 0,
    drop: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns that are categories, such as codes.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns of free text, to use as n-grams.")
    ] = None,
    degree: Annotated[
        int | None, Option(metavar="N", help="Use every product of up to N columns, text aside.")
    ] = None,
    random_features: Annotated[
        int | None, Option(metavar="N", help="Use N random features of the columns, text aside.")
    ] = None,
    image: Annotated[
        str | None,
        Option(metavar="HxW|HxWxC", help="The columns are an image's pixels: use its patches."),
    ] = None,
    include_rows: Annotated[
        bool, Option("--include-rows", help="Let the model file hold training rows, if it must.")
    ] = False,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Row weights.")] = None,
    offset: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Added to the linear predictor, such as a log exposure."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share a value are held out together.")
    ] = None,
    file_format: flags.Format = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    no_header: flags.NoHeader = False,
    skip_rows: flags.SkipRows = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    memory: flags.Memory = None,
    cluster: flags.Cluster = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Record progress here, and go on from it after a kill."),
    ] = None,
) -> None:
    """Fit a model, save it and print its summary.

    \b
    Examples:
      taut fit houses.csv --target price --penalty lasso -o price.taut
      taut fit houses.xlsx --target price --categorical zip --report price.html
      taut fit 2023.csv 2024.csv --target outcome --group patient --drop id
      taut fit reviews.csv --target stars --text title,body
      taut fit runs.csv --target energy --degree 3 --penalty lasso
      taut fit houses.csv --target price --penalty l0 --n-nonzero 5
      taut fit claims.csv --target claims --loss poisson --offset log_years
      taut fit sales.csv --target units --lower 0 --penalty-factor price=0
      taut fit train.libsvm.gz --json
      taut fit clicks.parquet --target clicked --solver sgd --epochs 5
      taut fit 'logs/*.csv' --target clicked --memory 2GB --checkpoint fit.log
    """
    with plain_messages():
        from taut.cli import commands, sources
        from taut.cli.column_options import ColumnOptions, Values
        from taut.cli.feature_options import FeatureOptions
        from taut.cli.request import Request
        from taut.cli.solver_options import chosen_solver

        reading = sources.reading_options(
            separator, encoding, no_header, skip_rows, sheet, decimal, date_order
        )
        options = {
            "loss": loss,
            "penalty": penalty,
            "threshold": threshold,
            "alpha": parsed_numbers("--alpha", alpha, ("cv", "evidence")),
            "l1_ratio": parsed_numbers("--l1-ratio", l1_ratio),
            "n_nonzero": n_nonzero,
            "l2": l2,
            "relax": relax,
            "cv": parsed_folds(cv),
            "scoring": scoring,
            "rule": rule,
            "standardize": False if no_standardize else "auto",
            "solver": chosen_solver(solver, epochs, batch_size, step, early_stopping),
            "random_state": checked_seed(seed),
        }
        roles = sources.Roles(
            target, weight, offset, group, drop or [], categorical or [], text or []
        )
        columns = ColumnOptions(
            Values.parsed("--penalty-factor", penalty_factor),
            Values.parsed("--lower", lower),
            Values.parsed("--upper", upper),
            feature_group or [],
        )
        features = FeatureOptions(degree, random_features, image, include_rows)
        source = sources.Source(data, reading, file_format, None, memory, cluster)
        request = Request(task, options, features, columns, robust, checkpoint)
        commands.fit(source, roles, request, output, report, as_json)


@app.command()
def predict(
    model: flags.ModelFile,
    data: flags.DataFiles,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    std: Annotated[
        bool, Option("--std", help="Add the predictive standard deviation, as the column std.")
    ] = False,
    offset: flags.OffsetColumn = None,
    text: flags.TextColumn = None,
    file_format: flags.Format = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    no_header: flags.NoHeader = False,
    skip_rows: flags.SkipRows = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    index_base: flags.IndexBase = None,
    memory: flags.Memory = None,
    cluster: flags.Cluster = None,
) -> None:
    """Write a CSV line of predictions for each row, in order.

    \b
    Examples:
      taut predict price.taut new.csv -o predictions.csv
      head new.csv | taut predict price.taut -
    """
    with plain_messages():
        from taut.cli import applying, sources

        reading = sources.reading_options(
            separator, encoding, no_header, skip_rows, sheet, decimal, date_order
        )
        source = sources.Source(data, reading, file_format, index_base, memory, cluster)
        applying.predict(model, source, text, offset, std, output)


@app.command()
def score(
    model: flags.ModelFile,
    data: flags.DataFiles,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="By default, the column that was fitted.")
    ] = None,
    offset: flags.OffsetColumn = None,
    text: flags.TextColumn = None,
    as_json: flags.AsJson = False,
    file_format: flags.Format = None,
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    no_header: flags.NoHeader = False,
    skip_rows: flags.SkipRows = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    date_order: flags.DateOrder = None,
    index_base: flags.IndexBase = None,
    memory: flags.Memory = None,
    cluster: flags.Cluster = None,
) -> None:
    """Print rmse and r2 (and deviance, for poisson and gamma), or accuracy and log_loss.

    \b
    Examples:
      taut score price.taut held-out.csv
      taut score price.taut sold.parquet --target sale_price --json
    """
    with plain_messages():
        from taut.cli import applying, sources

        reading = sources.reading_options(
            separator, encoding, no_header, skip_rows, sheet, decimal, date_order
        )
        source = sources.Source(data, reading, file_format, index_base, memory, cluster)
        applying.score(model, source, target, text, offset, as_json)


@app.command()
def show(
    model: flags.ModelFile,
    as_json: flags.AsJson = False,
    report: flags.Report = None,
    robust: flags.Robust = False,
) -> None:
    """Print the summary of a saved model.

    \b
    Examples:
      taut show price.taut --json
      taut show price.taut --report price.html
    """
    with plain_messages():
        from taut.cli import commands

        commands.show(model, report, as_json, robust)


@app.command()
def export(
    model: flags.ModelFile,
    output: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a model as ONNX, to predict without taut.

    \b
    Example:
      taut export price.taut price.onnx
    """
    with plain_messages():
        from taut.cli import commands

        commands.export(model, output)
