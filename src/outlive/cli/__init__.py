"""The command line: arguments in, exit code out. Heavy libraries are imported on use."""
