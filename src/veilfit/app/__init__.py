"""The owner's pages: a thin front on the jobs, served to this computer only."""
