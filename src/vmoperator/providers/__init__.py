"""The way to a provider: a driver for each type, behind a gateway for each ProviderConfig."""
