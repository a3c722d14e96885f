"""The addresses of MLflow's stores, and the settings that keep MLflow off the network."""

import os
import re
from urllib.parse import quote, urlsplit

from dlstm.results.folder import Folder
from dlstm.support.errors import SpecError

# MLflow reads these when it is imported. That is one reason why the mirror is a process of its own.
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
    """Return the address of a folder's own store."""
    return f"sqlite:///{quote(str(folder.mlflow_store.resolve()))}"


def artifacts_uri(folder: Folder) -> str:
    """Return the address of a folder's `artifacts/`."""
    return folder.artifacts.resolve().as_uri()


def is_server(uri: str | None) -> bool:
    """Return whether a store is behind a server, which keeps the artifacts too. None is the folder's own store."""
    return uri is not None and uri.startswith(("http", "databricks"))


def takes_artifacts(folder: Folder, uri: str | None) -> bool:
    """Return whether pictures and models can be added to a store. Without a server, they lie in the folder."""
    return is_server(uri) or os.access(folder.path, os.W_OK)


def check_uri(uri: str) -> None:
    """Refuse an address that is neither a server's nor a database's."""
    is_path = urlsplit(uri).scheme in ("", "file", "localhost")
    lacks_scheme = ":/" not in uri and not uri.startswith("databricks")
    if is_path or lacks_scheme:
        remedy = "use a server's http://host:port or a database's sqlite:///path."
        raise SpecError("tracking_uri", redacted(uri), remedy)


def redacted(message: str) -> str:
    """Return a message without the credentials of any address in it."""
    return re.sub(r"(?<=://)\S*@", "***@", message)


def rename_remedy(folder: Folder) -> str:
    """Return the advice for a folder whose own store cannot be used."""
    name = folder.mlflow_store.name
    return f"Rename {name}, since it may hold your own notes, and {folder.command('sync')} builds a new one."
