"""One computed summary, shown as HTML, JSON or terminal text."""
