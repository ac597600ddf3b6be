"""`python -m outlive` is the `outlive` command."""

from outlive.cli.app import main

if __name__ == "__main__":
    main()
