"""The exit codes of the commands, beside 0 for success."""

SOME_FAILED = 1
REFUSED = 2
ALARM = 3
INTERRUPTED = 130
PIPE_CLOSED = 141
