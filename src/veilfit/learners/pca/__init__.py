"""Principal components, and paper 1's classifier on their scores."""
