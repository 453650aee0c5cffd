"""The field's TSV log of certified radii: making a run out of logs, and a log out of a cell."""

from raycert.logs.exporting import log_of
from raycert.logs.facts import MOST_EXAMPLES
from raycert.logs.importing import LogToImport, import_logs
from raycert.logs.names import SUFFIXES, file_names

__all__ = ["MOST_EXAMPLES", "SUFFIXES", "LogToImport", "file_names", "import_logs", "log_of"]
