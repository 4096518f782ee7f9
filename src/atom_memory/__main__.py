"""`python -m atom_memory`."""

from .cli import main

if __name__ == "__main__":
    main()
