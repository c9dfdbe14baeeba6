"""What starts or signals workflows: the watcher and the `perdure` command."""
