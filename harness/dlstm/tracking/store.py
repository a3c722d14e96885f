"""Where the mirror lives, and the settings that keep MLflow off the network."""

import re
from urllib.parse import quote, urlsplit

from dlstm.results.folder import Folder
from dlstm.support.errors import SpecError

# MLflow reads these when it is imported, so it only ever runs in a process of its own.
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}
VIEW = "dlstm"  # the name of a saved view of the runs' table


def local_uri(folder: Folder) -> str:
    return f"sqlite:///{quote(str(folder.mlflow_store.resolve()))}"


def check_uri(uri: str) -> None:
    if urlsplit(uri).scheme in ("", "file", "localhost") or (":/" not in uri and not uri.startswith("databricks")):
        raise SpecError(
            "tracking_uri", redacted(uri), "use a server's http://host:port or a database's sqlite:///path."
        )


def redacted(message: str) -> str:
    """Without the credentials of any address in it."""
    return re.sub(r"(?<=://)\S*@", "***@", message)
