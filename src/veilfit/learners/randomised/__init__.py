"""Learning the true labels from labels that randomised response has changed."""
