"""The release methods, each in a module or a folder."""
