"""`python -m daskmr`."""

from daskmr.cli.main import main

if __name__ == "__main__":
    main()
