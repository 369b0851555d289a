"""The pages, one module for each step of the owner's job."""
