"""Published tables of counts: reading them, matching their cells to rows, and checking them."""
