"""`python -m ConformalBoundsLib` is the `conformal-bounds` command."""

from ConformalBoundsLib.cli.main import main

if __name__ == "__main__":
    main()
