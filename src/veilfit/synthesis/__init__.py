"""From noisy answers to models and rows. Nothing here can reach a private row, so no guarantee rests on it."""
