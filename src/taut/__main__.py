"""`python -m taut`."""

from taut.cli.app import app

if __name__ == "__main__":
    app(prog_name="taut")
