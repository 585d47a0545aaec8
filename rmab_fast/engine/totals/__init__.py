"""Play a batch in one step, by drawing its totals. See `choice.py` for the jobs that do."""
