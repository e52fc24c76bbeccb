"""Openers for installers, bundlers and mail: files that have a line of their own, but no code of their own."""
