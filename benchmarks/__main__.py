"""Times capture against another reader of the same log. docs/benchmarks.md has the method."""

import argparse

from benchmarks import mysql, postgres


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("source", nargs="?", choices=["postgres", "mysql"], help="default: both")
    parser.add_argument("--rounds", type=int, default=3)
    group = parser.add_argument_group("postgres")
    group.add_argument("--transaction-size", type=int, default=100, help="a multiple of 10")
    group.add_argument("--postgres", type=int, default=17, help="the major version")
    group = parser.add_argument_group("mysql")
    group.add_argument("--scale", type=float, default=1.0, help="multiplies the rows and changes")
    options = parser.parse_args()
    if options.source != "mysql":
        postgres.run(options.rounds, options.transaction_size, options.postgres)
    if options.source != "postgres":
        mysql.run(options.rounds, options.scale)


main()
