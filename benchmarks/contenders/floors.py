"""The products that no exact method avoids."""

from problem import Problem


def column_gram(problem: Problem) -> None:
    _ = problem.X.T @ problem.X


def row_gram(problem: Problem) -> None:
    _ = problem.X @ problem.X.T
