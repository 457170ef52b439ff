"""Runs in ZetaSQL's environment. Reads jobs as JSON, and prints what BigQuery's analyzer refuses.

A job has `sql`, the types of its `parameters`, and the `tables` that it names, by dataset.
"""

import json
import re
import sys

from zetasql import types
from zetasql.api import Analyzer, CatalogBuilder, Parser, TableBuilder

LANGUAGE = types.LanguageOptions.maximum_features()
LANGUAGE.product_mode = types.ProductMode.PRODUCT_EXTERNAL
LANGUAGE.supported_statement_kinds = [
    types.ResolvedNodeKind[f"RESOLVED_{kind}_STMT"]
    for kind in ("QUERY", "INSERT", "UPDATE", "DELETE")
]
NAMES = {"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL"}


def kind_of(name):
    return types.TypeKind[f"TYPE_{NAMES.get(name, name)}"]


def catalogue(datasets):
    functions = types.ZetaSQLBuiltinFunctionOptions(language_options=LANGUAGE)
    root = CatalogBuilder("project").with_builtin_functions(functions).build()
    for dataset, tables in datasets.items():
        inner = CatalogBuilder(dataset)
        for name, columns in tables.items():
            table = TableBuilder(name)
            for column, kind in columns.items():
                table.add_column(column, kind_of(kind))
            inner.add_table(table.build())
        root.catalog.append(inner.build())
    return root


def check(job):
    Parser.parse_script_static(job["sql"], LANGUAGE)
    parameters = [
        types.AnalyzerOptions.QueryParameter(name=name, type=types.Type(type_kind=kind_of(kind)))
        for name, kind in job["parameters"].items()
    ]
    options = types.AnalyzerOptions(language_options=LANGUAGE, query_parameters=parameters)
    analyzer = Analyzer(options, catalogue(job["tables"]))
    for statement in re.findall(r"(?m)^(?:SELECT|INSERT|UPDATE|DELETE) [^;]*", job["sql"]):
        analyzer.analyze_statement(statement)


def refusal(job):
    try:
        check(job)
    except Exception as error:
        return str(error)
    return None


json.dump(list(map(refusal, json.load(sys.stdin))), sys.stdout)
