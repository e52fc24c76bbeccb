"""Openers for documents and shortcuts: their macros, scripts, attachments and embedded objects."""
