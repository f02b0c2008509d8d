"""`python -m skelly` is the `skelly` command."""

from skelly.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
