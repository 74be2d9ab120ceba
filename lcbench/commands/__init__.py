"""What each command does from start to end, for the command line and for Python."""
