"""What the commands for daily work do. `cli` only declares them, so that --help stays quick."""
