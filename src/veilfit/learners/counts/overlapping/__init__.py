"""Learning from several tables of counts over the same rows."""
