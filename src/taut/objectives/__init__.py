"""The smooth half of the objective, in the units that the penalty sees.

Coefficients are outputs by columns, and column 0 is the intercept. `RowObjective` answers from
passes over the rows, and `Quadratic` from a Gram matrix; solvers take either.
"""
