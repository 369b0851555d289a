"""The `synthetic` release: new rows that are differentially private. `ledger` holds the guarantee."""
