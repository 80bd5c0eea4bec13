"""Files for tests: results with chosen outcomes, as a job writes them, and workbooks."""

import io

import openpyxl

from beamkit.formats.output import open_output, output_format
from beamkit.formats.results import Results
from beamkit.formats.source import from_records
from beamkit.formats.tables import FORMATS


def write_results(path, rows, outcomes, format=None, prefix=""):
    source, format = from_records("rows", rows), output_format(path, format)
    chunks = [(rows, outcomes)] if rows else []
    with open_output(path) as file:
        results = Results(source, format, chunks, prefix, record={"model": "m"})
        FORMATS[format].module.write(file, results)
    return path


def workbook(*sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for number, grid in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in grid:
            sheet.append(row)
    book.save(data)
    return data.getvalue()
