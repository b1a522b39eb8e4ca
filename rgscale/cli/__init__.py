"""The command line: options in, one pipeline call, messages out."""
