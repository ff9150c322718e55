"""The way to the API server: client, cache, Lease election and Events."""
