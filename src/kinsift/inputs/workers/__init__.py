"""Worker processes and clusters, in which untrusted files are parsed."""
