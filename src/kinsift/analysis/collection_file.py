"""A collection's file, for a process that runs for so long that the file may be moved or restored under it."""

from __future__ import annotations

import logging
import os
import threading
from pathlib import Path

from kinsift.analysis.collection.database import Database
from kinsift.errors import KinsiftError, SettingError

_log = logging.getLogger(__name__)


class CollectionFile:
    """It follows the path. It never starts an empty collection there, which putting the old one back would destroy."""

    def __init__(self, path: Path, database: Database | None = None) -> None:
        self.path, self._database = path, database
        self._identity = self._identity_of_file()
        self._opening = threading.Lock()

    def database(self) -> Database:
        """Of the file that has the path now."""
        with self._opening:
            identity = self._identity_of_file()
            if identity is None:
                raise SettingError(
                    f"the collection {self.path} has been moved or deleted: "
                    "put it back, or restart the service to begin an empty one"
                )
            if self._database is None or identity != self._identity:
                database = Database(self.path, create=False)
                if self._database:
                    _log.warning("%s has been replaced, and the new file is now in use.", self.path)
                self._database, self._identity = database, identity
            return self._database

    def fault(self) -> str | None:
        """Why nothing can be written to it, if that is so."""
        try:
            self.database()
            if not all(os.access(each, os.W_OK) for each in (self.path, self.path.resolve().parent)):
                return f"the collection {self.path} or its folder is read-only"
            Database(self.path, create=False).close()  # the same file may have been written over
        except KinsiftError as error:
            return str(error)
        return None

    def revision(self) -> str | None:
        """It changes whenever the file does. None if there is no file."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"

    def _identity_of_file(self) -> tuple[int, int] | None:
        """No other file can take it while this one is open. An empty file may be a copy that has just begun."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return (status.st_dev, status.st_ino) if status.st_size else None
